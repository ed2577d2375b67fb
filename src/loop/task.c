#include "loop/task.h"

#include <poll.h>
#include <string.h>
#include <sys/param.h>

#include "base/backoff.h"

#define POST_INTERVAL (100 * MILLISECOND)

enum {
    PROMPTLY_LOGGED_FAILURES = 3,
};

void task_post(struct task *task, bool at_once)
{
    usec_t now = clock_now();
    if (!at_once && now < task->next_post)
        return;
    task->next_post = now + POST_INTERVAL;
    task->status.heartbeat = now;
    if (task->type->describe)
        task->type->describe(task);
    status_post(task->board, &task->status);
}

bool task_set_state(struct task *task, enum state state)
{
    if (task->status.state == state)
        return false;
    task->status.state = state;
    task_post(task, true);
    return true;
}

static usec_t log_interval(const struct task *task, enum state state, const struct error *err)
{
    if (!task->trouble_logged_at || state != task->status.state)
        return 0;
    if (strcmp(err->message, task->status.trouble.message) == 0)
        return MINUTE;
    /* Many of the libraries' messages count milliseconds, and so differ each time. */
    return task->failures > PROMPTLY_LOGGED_FAILURES ? 15 * SECOND : 0;
}

static void report_failure(struct task *task, const struct error *err)
{
    bool is_auxiliary = task->type->is_auxiliary;
    enum state state = err->kind == FAULT_OUTAGE ? STATE_OUTAGE : STATE_STOPPED;
    if (clock_now() - task->trouble_logged_at >= log_interval(task, state, err)) {
        log_line(is_auxiliary ? LEVEL_WARN : LEVEL_ERROR, err->hint,
                 is_auxiliary || state == STATE_OUTAGE ? "%s; will keep trying"
                                                       : "stopped, and will try again: %s",
                 err->message);
        task->trouble_logged_at = clock_now();
    }
    enum fault kind = err->kind == FAULT_OUTAGE || err->kind == FAULT_SETTLING ? err->kind : FAULT_OUTBOX;
    task->status.errors[kind]++;
    task->status.retries += !is_auxiliary;
    status_note(&task->status, kind, err->message, clock_wall());
    task->status.trouble = *err;
    task_set_state(task, state);
}

static void back_off(struct task *task, struct error *err)
{
    if (task->failures++ == 0)
        task->failing_since = clock_now();
    struct retry retry = task->type->recover(task, err);
    if (!retry.is_quiet && clock_now() - task->failing_since >= task->grace)
        report_failure(task, err);
    usec_t at =
        clock_now() + retry.extra + backoff_delay(retry.initial, retry.max, task->failures, &task->seed);
    /* A tick that fails must not put off a retry that is already planned. */
    task->retry_at = MIN(at, task->retry_at ?: NEVER);
}

static bool step(struct task *task, struct error *err)
{
    task->wake = (struct wake){ 0 };
    task->retry_at = 0;
    if (!task->type->step(task, err))
        return false;
    task->failures = 0;
    task->trouble_logged_at = 0;
    return true;
}

struct wake task_advance(struct task *task, bool is_readable)
{
    struct error err;
    log_use(&task->log);
    bool is_due =
        task->retry_at ? clock_now() >= task->retry_at : is_readable || clock_now() >= task->wake.at;
    bool worked = is_due ? step(task, &err) : !task->type->tick || task->type->tick(task, &err);
    if (!worked && !stop_requested(task->stop))
        back_off(task, &err);

    struct wake wake = task->retry_at ? (struct wake){ .at = task->retry_at } : task->wake;
    usec_t next_tick = clock_now() + MIN(task->tick_interval ?: SECOND, SECOND);
    task_post(task, MIN(wake.at, next_tick) > task->next_post + POST_INTERVAL);
    log_use(NULL);
    return (struct wake){ MIN(MIN(wake.at, next_tick), task->drain_by ?: NEVER), wake.fd > 0 ? wake.fd : -1 };
}

void task_fail(struct task *task, struct error *err)
{
    log_use(&task->log);
    task->retry_at = 0;
    back_off(task, err);
    log_use(NULL);
}

bool task_has_ended(const struct task *task)
{
    return task->is_done || stop_requested(task->stop) || (task->drain_by && clock_now() >= task->drain_by);
}

void task_free(struct task *task)
{
    struct log_context log = task->log;
    log_use(&log);
    task->type->free(task);
    log_use(NULL);
}

void task_run(struct task *task)
{
    bool is_readable = false;
    do {
        struct wake wake = task_advance(task, is_readable);
        is_readable =
            !task->is_done && wake.at > clock_now() && stop_wait(task->stop, wake.fd, POLLIN, wake.at);
    } while (!task_has_ended(task));
    task_free(task);
}
