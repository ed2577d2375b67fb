/*
 * The source that follows the ids of an append-only table. It writes nothing there: the relay keeps its
 * position in Kafka. advance.c moves it on, and puts the ids of the rows that it passes in a window. Claims
 * pick from that, and settling takes them out.
 */
#pragma once

#include "cursor/log_table.h"
#include "cursor/position.h"
#include "source/exclusions.h"

struct unsent_row {
    int64_t id;
    struct route_print route;
    bool is_done; /* and about to go */
};

struct cursor {
    struct source source;
    const struct outbox_config *config;
    struct log_table *table;
    bool is_placed;
    bool only_looks; /* for a command */

    struct cursor_position position; /* the window stands for its `unsent` */
    struct unsent_row *window;       /* by id */
    size_t window_count;

    struct horizon horizon;
    int64_t passable_to;  /* the horizon's `final_to`, once those rows are on disk as well */
    int64_t flushing_to;  /* what that will be next */
    usec_t waiting_since; /* for the writers that it awaits now; 0 while nothing keeps it back */
    usec_t named_at;
    char waits_for[256];

    size_t scan_limit;
    size_t claim_limit;
    bool is_at_end; /* of what it may pass now */
    usec_t next_full_scan;
    usec_t late_row_at; /* when one last came */
    usec_t next_late_report;
};

/* NULL on failure. */
struct cursor *cursor_open(const struct outbox_config *config, const struct stop *stop, struct error *err);

static inline struct cursor *cursor_of(struct source *source)
{
    return (struct cursor *)source;
}

/* Takes up a stored position, or begins where the config or a command says. */
bool cursor_place(struct source *source, struct stored_position stored, struct error *err);

/* Reads on as far as it may, within a limit. */
bool cursor_advance(struct cursor *cursor, struct error *err);

/* The ids must be in rising order, and none may be there. */
void window_insert(struct cursor *cursor, struct ids ids);

/* Whether it is `beginning`, `end` or a number. */
bool start_is_well_formed(const char *start);
