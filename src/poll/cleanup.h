/*
 * Deletes the rows that were sent longer ago than `cleanup.after`, a small batch at a time. Any number of
 * relays may do so at once, since each passes over the rows that another has locked.
 */
#pragma once

#include "source/periodic.h"

struct task *cleanup_task_new(const struct outbox_config *outbox);

/* Fails if the config's column cannot tell when a row was sent. */
const struct column *cleanup_column(const struct table *table, struct arena *arena,
                                    const struct outbox_config *outbox, struct error *err);

/* Names the leaves of table $1 that lack an index on column $2. */
extern const char cleanup_unindexed_sql[];

/* A format, for a table and a column. */
#define CLEANUP_INDEX "CREATE INDEX CONCURRENTLY ON %1$s (%2$s) WHERE %2$s IS NOT NULL"
