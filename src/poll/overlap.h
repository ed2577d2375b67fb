/* Refuses two outboxes that select a row which only the first to settle it would get. */
#pragma once

#include "base/error.h"
#include "source/batch.h"

struct poller;

/* Asks the planner, and looks at some pending rows. Call it inside a transaction that is rolled back. */
bool overlap_prepare(struct poller *poller, struct error *err);

/* Looks at the claimed rows, unless the planner has ruled every overlap out. */
bool overlap_check(struct poller *poller, struct batch *batch, struct error *err);
