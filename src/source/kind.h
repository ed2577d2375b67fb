/* What the commands give a kind of source to fill in. */
#pragma once

#include "config/sources.h"
#include "observe/json.h"
#include "observe/report.h"
#include "observe/status.h"
#include "source/source.h"

/* A topic that rows go to, and what the first of them would ask of it. */
struct destination {
    const char *topic;
    size_t largest; /* bytes */
    int32_t highest_partition;
    int64_t earliest; /* timestamp, or 0 */
    bool has_keyless;
};

/* What `check` finds out about one outbox. */
struct inspection {
    struct report *report;
    struct arena *arena;
    const struct outbox_config *config;
    const struct stored_position *position; /* NULL unless Kafka keeps one, and has answered */

    /* For the checks of Kafka that follow. */
    struct destination *destinations;
    size_t destination_count;
    bool has_counted_ids; /* the `id` header is a number, which another table may reach too */
    const char *table;    /* these two are the source's, or NULL */
    const char *cluster;
    const char *transactional_id;

    /* For source/checks.h, while the kind is connected. */
    struct source *source; /* if the kind has opened one */
    struct pg *pg;
    const struct mapping *mapping;
    const char *from;
    const char *unsent;          /* the condition for the rows that a first run would send */
    const char *unsent_key;      /* the option that it comes from */
    const struct columns *order; /* or NULL */
    const char *order_sql;       /* the whole clause, or NULL */
    const char *role;            /* quoted */
    int64_t backlog;
};

struct destination *inspection_destination(struct inspection *in, const char *topic);

struct peek {
    const struct outbox_config *outbox;
    size_t wanted;
    size_t shown; /* counted by `show` */
    /* Either may block for as long as a pager likes. */
    void (*show)(struct peek *peek, const struct event *event);
    void (*note)(const char *format, ...) PRINTF(1);
    struct stored_position position;
};

struct source_report {
    json_t *json; /* the outbox's part of `status --json`: "sharing", "owners", and any members of its own */
    struct backlog backlog;
    json_t *advice; /* null, or a "warning" and a "hint" */
    struct stored_position position;
};
