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

/* What a row waits for. */
enum wait {
    WAIT_NONE,
    WAIT_RETRY,     /* it has failed */
    WAIT_OVERSIZE,  /* for someone to shrink it */
    WAIT_LOCK,      /* someone else has its lock */
    WAIT_TOPIC,     /* to take records */
    WAIT_PARTITION, /* likewise */
    WAIT_SCHEMA,    /* from the registry */
    WAIT_ANSWER,    /* from Kafka */
    WAIT_SETTLING,  /* `sent` or `dead` failed for it */
    WAITS,
};

struct holds;

struct holds *holds_new(const struct outbox_config *config, unsigned seed);
void holds_free(struct holds *holds);

/* What the next claim must leave out, valid until holds_end_trials(). Those that are due may go on trial. */
struct claim holds_plan(struct holds *holds, struct arena *arena, bool with_trials, usec_t now);

/* Whether the row has a place among the rows of its key. */
bool holds_is_ordered(const struct holds *holds, const struct event *event);

struct hold_match {
    bool is_held;      /* a row on trial comes whatever its key, which may turn out to be a held one */
    bool key_on_trial; /* so the first row of the key is all that should go */
    bool has_failed;   /* the row or its key is on trial after a failure */
    unsigned attempts; /* of this very row */
};

struct hold_match holds_match(const struct holds *holds, struct arena *arena, const struct event *event);

/* Notes that the row came in a claim, and whether it got any further. */
void holds_meet(struct holds *holds, struct arena *arena, const struct event *event, bool was_tried);

struct hold_request {
    const struct event *event;
    enum wait wait;
    const char *reason;
    unsigned attempts;
    bool is_confirmed; /* it has had its turn, so its key goes on */
};

/* Begins or renews a hold, after holds_meet(). True if it is new, or has a new reason. */
bool holds_impose(struct holds *holds, struct arena *arena, struct hold_request request, usec_t now);

/* They stay due. */
void holds_cancel_trials(struct holds *holds);

/* True if any hold has begun, been renewed or ended since the plan. */
bool holds_end_trials(struct holds *holds, bool exhaustive, usec_t now);

/* When the next trial is due, or NEVER. */
usec_t holds_next_due(const struct holds *holds);

/* Ends the holds that wait for Kafka, or all of them. Not during a claim. */
void holds_release_kafka(struct holds *holds);
void holds_release_all(struct holds *holds);

void holds_report(const struct holds *holds, struct status *status);
