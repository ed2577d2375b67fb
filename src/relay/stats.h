/* Tells the log, the status and the tracer what became of a claim's rows. It decides nothing. */
#pragma once

#include "loop/task.h"
#include "relay/tracker.h"

/* Before the records are sent. Gives a track for each, or NULL for none. */
struct track *stats_begin_claim(struct batch *batch);

void stats_end_claim(struct task *task, struct arena *arena, struct claim_summary summary,
                     const struct track *tracks, usec_t took);
