/*
 * Which keys, topics and rows wait, why, and until when. No I/O.
 *
 * A hold keeps rows out of claims, so that they do not crowd out the rest. When its time comes it goes on
 * trial: a claim lets its rows in, and what becomes of the first renews or ends it. Ending a hold is always
 * safe, because claims take rows in order and so meet the row at fault before any that is behind it.
 */
#pragma once

#include "observe/status.h"
#include "source/source.h"

enum {
    MAX_HOLDS = 100000,
    MAX_TRIALS = 200, /* in one claim */
};

struct holds;

struct holds *holds_new(const struct outbox_config *config, unsigned seed);
void holds_free(struct holds *holds);
DEFINE_SCOPED_STRUCT(holds)

/* What the next claim must leave out, valid until holds_judge(). The holds that are due go on trial. */
struct claim holds_plan(struct holds *holds, struct arena *arena, usec_t now);

/*
 * Skips each event that is behind one of its key that is not going, and counts the bad ones' attempts. Call
 * it whenever outcomes have changed, before acting on them.
 */
void holds_screen(const struct holds *holds, struct batch *batch);

/* Holds what did not go, and ends the trials. Counts the holds that began, were renewed, or ended. */
size_t holds_judge(struct holds *holds, struct batch *batch, usec_t now);

/* When the next trial is due, or NEVER. */
usec_t holds_next_due(const struct holds *holds);

/* Ends the holds that wait for Kafka, or all of them. Not between a plan and its judgement. */
void holds_release_kafka(struct holds *holds);
void holds_release_all(struct holds *holds);

void holds_report(const struct holds *holds, struct status *status);

/* Why the event waits, without the values that PostgreSQL's errors quote. The caller frees it. */
char *hold_reason(const struct event *event);
