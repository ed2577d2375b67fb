/* How many rows `pending` selects, at a cost that does not grow with the answer. It writes nothing. */
#pragma once

#include "source/periodic.h"

#define BACKLOG_INTERVAL (2 * SECOND) /* at least */

enum {
    BACKLOG_EXACT_UP_TO = 10000,
};

/* Measures once. The age is unknown if no column tells it. Call it outside a transaction. */
bool backlog_measure(struct pg *pg, const struct outbox_config *outbox, struct backlog *backlog,
                     struct error *err);

/* Until the next measuring, so that a costly one is rare. */
usec_t backlog_pause(usec_t started);

/* Keeps measuring. If no column tells the age, it is how long the same row has been seen to be the first. */
struct task *backlog_task_new(const struct outbox_config *outbox);
