/*
 * All that a cursor asks of PostgreSQL about its append-only table. Each call has a snapshot of its own, and
 * none writes. The simulation has another implementation.
 */
#pragma once

#include "cursor/horizon.h"
#include "cursor/witness.h"
#include "source/mapping.h"
#include "source/source.h"

struct log_table {
    const char *name;    /* with its database */
    const char *cluster; /* only with exactly_once */
    int64_t first_id;    /* of the sequence */
};

struct log_table *log_table_open(const struct outbox_config *config, const struct stop *stop,
                                 struct error *err);
void log_table_free(struct log_table *log_table);
bool log_table_is_broken(const struct log_table *log_table);
bool log_table_own(struct log_table *log_table, bool *owned, struct error *err);
bool log_table_tick(struct log_table *log_table, struct error *err);
bool log_table_listen(struct log_table *log_table, struct source_news *news, struct error *err);

/* In rising order. */
struct ids {
    int64_t *items;
    size_t count;
};

struct scan {
    int64_t after;
    size_t limit; /* of the rows after that, and of those in the gaps */
    struct ranges gaps;
    bool always_in_gaps; /* and not only if there are rows after that */

    /* The answer. */
    struct ids ahead;
    struct ids late;
    struct ids unwanted; /* those of either that `pending` leaves out */
    int64_t highest;     /* of the whole table, or NO_ID */
};

bool log_table_scan(struct log_table *log_table, struct arena *arena, struct scan *scan, struct error *err);
bool log_table_holders(struct log_table *log_table, struct arena *arena, struct holders *holders,
                       struct error *err);

/* For people: the oldest of them. */
bool log_table_name_holder(struct log_table *log_table, struct holders holders, char *name, size_t capacity,
                           struct error *err);

/* Whether a crash could take back a row that is visible. */
bool log_table_may_lose_commits(struct log_table *log_table, bool *may_lose, struct error *err);

/* Whether all is on disk that had committed at the first call since the last yes. */
bool log_table_has_flushed(struct log_table *log_table, bool *has_flushed, struct error *err);

/* The newest row up to each of two ids. */
bool log_table_witnesses(struct log_table *log_table, const int64_t up_to[2], struct witness found[2],
                         struct error *err);

/* Makes the events of a batch whose refs are set, in rising order. It may cut the batch short, even to
 * nothing. */
bool log_table_fetch(struct log_table *log_table, struct batch *batch, size_t inline_bytes,
                     struct error *err);

/* Has the server start on the rows that the next fetch is likely to ask for, while Kafka takes these. */
void log_table_prefetch(struct log_table *log_table, struct range range, size_t count, size_t inline_bytes);

/* Leaves those of the ids that have a row. */
bool log_table_keep_existing(struct log_table *log_table, struct arena *arena, struct ids *ids,
                             struct error *err);

bool log_table_whole_row(struct log_table *log_table, struct arena *arena, int64_t id, struct slice *json,
                         struct error *err);

/* The wanted rows after that id, up to `limit`. */
bool log_table_count(struct log_table *log_table, int64_t after, size_t limit, size_t *count,
                     struct error *err);

static inline struct row_ref ref_of_id(int64_t id)
{
    struct row_ref ref = { 0 };
    memcpy((char *)&ref + offsetof(struct row_ref, place), &id, sizeof id);
    return ref;
}

static inline int64_t id_of_ref(const void *ref)
{
    int64_t id;
    memcpy(&id, (const char *)ref + offsetof(struct row_ref, place), sizeof id);
    return id;
}
