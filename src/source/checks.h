/* The checks that the sources of a PostgreSQL table share. Each reports what it finds, and commits nothing.
 */
#pragma once

#include "source/kind.h"
#include "source/mapping.h"

enum {
    LARGE_TABLE = 50000, /* rows: reading this many at every poll is a burden */
    MOST_ROWS_READ = 1000000,
};

/* A query in a transaction of its own, which is rolled back. The arena keeps the result. */
const PGresult *inspection_try(struct inspection *in, const char *sql, const struct param *params,
                               struct error *err);

/* The same, and a failure is reported as a problem with `doing`. */
const PGresult *inspection_ask(struct inspection *in, const char *doing, const char *sql,
                               const struct param *params);

/* The rows that meet the condition, up to `limit`; negative if that cannot be found out. */
int64_t inspection_count(struct inspection *in, const char *condition, int64_t limit);

/* What a source needs beyond reading the table. Each says what needs it, or is NULL. */
struct access {
    const char *direct_connection; /* as the config spells it */
    const char *update;
    const char *delete;
};

/* Connects, and leaves `pg` for the caller to free. False if there is no point in going on. */
bool check_access(struct inspection *in, struct access needs);

/* Of the other kinds of source. */
void check_leftovers(struct inspection *in);

void check_backlog(struct inspection *in);
void check_records(struct inspection *in);
void check_event_ids(struct inspection *in);

/* Among the first rows to send, those that repeat an earlier one's values. Negative if a value fails. */
int64_t count_repeats(struct inspection *in, const char *values);
