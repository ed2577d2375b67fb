/*
 * A task is a step function that says when to call it again. This module calls it, and owns what follows a
 * failure: the back-off, the state, the counts and the log. A task belongs to one thread at a time.
 */
#pragma once

#include "base/stop.h"
#include "observe/log.h"
#include "observe/status.h"

struct task;

/* The wait doubles from `initial` to `max` while failures follow each other. */
struct retry {
    usec_t initial;
    usec_t max;
    usec_t extra;
    bool is_quiet; /* it is neither logged nor counted, as something else reports it */
};

struct task_type {
    /* Does a bounded piece of work, and sets `wake`. It waits for answers, and never for more work. */
    bool (*step)(struct task *task, struct error *err);
    /* Optional. Keeps connections alive between steps, and may change `wake`. */
    bool (*tick)(struct task *task, struct error *err);
    /* After either has failed: drops what may be broken, and may reword the error. */
    struct retry (*recover)(struct task *task, struct error *err);
    /* Optional. Completes `status` before it is posted. */
    void (*describe)(struct task *task);
    /* Calls task_post() if it has last words, and frees the task. */
    void (*free)(struct task *task);
    bool is_auxiliary; /* it delivers nothing, so its failure is only a warning */
};

/* The first member of each type's own struct, which starts zeroed. */
struct task {
    const struct task_type *type;
    usec_t tick_interval; /* 0 for a second, which is also the most */

    /* Set by whoever runs it. */
    const struct stop *stop;
    struct status_board *board;
    struct log_context log;
    usec_t drain_by; /* 0 runs until stopped; else it ends at this time at the latest */
    unsigned seed;
    usec_t grace; /* failures are not reported until they have lasted so long */

    /* Each step begins with "at once, and no fd". A back-off overrides it. */
    struct wake {
        usec_t at;
        int fd; /* or as soon as this is readable; 0 or less for none */
    } wake;
    bool is_done; /* a step sets it to end the task */
    struct status status;

    unsigned failures; /* in a row */
    usec_t failing_since;
    usec_t retry_at;
    usec_t next_post;
    usec_t trouble_logged_at; /* 0 if none has been since the last success */
};

/* Takes a step if one is due, and otherwise ticks. Says what to wait for before the next call. */
struct wake task_advance(struct task *task, bool is_readable);

/* For a step that was due, and that whoever runs it could not even begin. */
void task_fail(struct task *task, struct error *err);

bool task_has_ended(const struct task *task);
void task_free(struct task *task);

/* Advances the task on this thread until it has ended, and frees it. */
void task_run(struct task *task);

/* The heartbeat, for a step that takes long. Unless `at_once`, most calls do nothing. */
void task_post(struct task *task, bool at_once);

/* True if that is a change. */
bool task_set_state(struct task *task, enum state state);
