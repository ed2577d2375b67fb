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
