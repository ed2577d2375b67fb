/* What the checks of one outbox share. Each check reports what it finds, and commits nothing. */
#pragma once

#include "inspect/report.h"
#include "kafka/describe.h"
#include "poll/poll.h"

enum {
    LARGE_TABLE = 50000, /* rows: reading this many at every poll is a burden */
    MOST_ROWS_READ = 1000000,
};

/* The names of the tables that hold the rows of table $1: itself, or its partitions. */
#define LEAVES_SQL                                                                                          \
    "SELECT format('%I.%I', nspname, relname) FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace " \
    "WHERE relkind = 'r' AND (c.oid = $1 OR c.oid IN (SELECT relid FROM pg_partition_tree($1))) "

/* A topic that rows go to, and what the first of them would ask of it. */
struct destination {
    const char *topic;
    size_t largest; /* bytes */
    int32_t highest_partition;
    int64_t earliest; /* timestamp, or 0 */
    bool has_keyless;
};

struct inspection {
    struct report *report;
    struct arena *arena;
    const struct outbox_config *config;

    /* Only while PostgreSQL is being checked. */
    struct pg *pg;
    const struct mapping *mapping;
    struct poller *poller; /* NULL with `source: wal` */
    const char *from;
    const char *unsent; /* the condition for the rows that a first run would send */
    const char *role;   /* quoted */
    int64_t backlog;

    struct destination *destinations;
    size_t destination_count;
    bool has_counted_ids; /* the `id` header is a number, which another table may reach too */
    const char *transactional_id;
};

/* A query in a transaction of its own, which is rolled back. The arena keeps the result. */
const PGresult *inspection_try(struct inspection *in, const char *sql, const struct param *params,
                               struct error *err);

/* The same, and a failure is reported as a problem with `doing`. */
const PGresult *inspection_ask(struct inspection *in, const char *doing, const char *sql,
                               const struct param *params);

/* The rows that meet the condition, up to `limit`; negative if that cannot be found out. */
int64_t inspection_count(struct inspection *in, const char *condition, int64_t limit);

struct destination *inspection_destination(struct inspection *in, const char *topic);

bool action_deletes(struct setting action);

/* access.c: connects. False if there is no point in going on. */
bool check_access(struct inspection *in);

/* rows.c */
void check_backlog(struct inspection *in);
void check_records(struct inspection *in);

/* order.c */
void check_order(struct inspection *in);
void check_event_ids(struct inspection *in);

/* plan.c */
void check_plan(struct inspection *in);
void check_dead_rows(struct inspection *in);
void suggest_index(struct inspection *in, const char *columns, const char *condition);

/* settling.c */
void check_settling(struct inspection *in);
void check_cleanup(struct inspection *in);

/* replication.c */
void check_replication(struct inspection *in);
void check_other_slots(struct inspection *in);

/* topics.c */
void check_topics(struct inspection *in, struct cluster *cluster);
void check_inbox_topics(struct inspection *in, const struct inbox_config *inbox, struct cluster *cluster);
