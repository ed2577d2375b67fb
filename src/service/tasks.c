#include "service/tasks.h"

#include "config/compare.h"
#include "inbox/inbox.h"
#include "observe/exporter.h"
#include "observe/log.h"
#include "postgres/wire.h"
#include "relay/relay.h"
#include "timers/backlog.h"
#include "timers/cleanup.h"
#include "timers/schema_timers.h"

#define RECOVERY_TIME (30 * SECOND)
#define SLACK (5 * SECOND)

enum {
    /* Setting up a session, looking at the table, taking a lock, and the work itself. */
    TIMEOUTS_PER_TURN = 4,
};

static void run_lane(struct worker *worker)
{
    const struct task *task = &worker->task;
    const struct outbox_config *outbox = task->subject;
    if (outbox->lanes > 1)
        log_set_lane(task->lane);
    relay_run((struct relay_job){ .kafka = &task->config->kafka,
                                  .outbox = outbox,
                                  .stop = &worker->stop,
                                  .board = &worker->board,
                                  .drain_by = task->drain_by,
                                  .lane = task->lane });
}

static bool is_same_outbox(const struct task *a, const struct task *b)
{
    return config_same_outbox(a->subject, b->subject);
}

static bool is_same_lane(const struct task *a, const struct task *b)
{
    return a->lane == b->lane && is_same_outbox(a, b) &&
           config_same_kafka(&a->config->kafka, &b->config->kafka);
}

static usec_t lane_silence(const struct task *task)
{
    const struct outbox_config *outbox = task->subject;
    return pg_longest_dial(outbox->postgres) + TIMEOUTS_PER_TURN * outbox->claim_timeout + SLACK +
           (outbox->delivery == DELIVERY_EXACTLY_ONCE ? RECOVERY_TIME : 0);
}

static void run_backlog(struct worker *worker)
{
    chore_run(&backlog_chore, worker->task.subject, &worker->stop, &worker->board);
}

static void run_cleanup(struct worker *worker)
{
    chore_run(&cleanup_chore, worker->task.subject, &worker->stop, &worker->board);
}

static usec_t chore_silence(const struct task *task)
{
    const struct outbox_config *outbox = task->subject;
    return pg_longest_dial(outbox->postgres) + TIMEOUTS_PER_TURN * CHORE_TIMEOUT + SLACK;
}

static void run_inbox(struct worker *worker)
{
    const struct task *task = &worker->task;
    log_set_inbox(task->name);
    inbox_run((struct inbox_job){ &task->config->kafka, task->subject, &worker->stop, &worker->board,
                                  task->drain_by });
}

static bool is_same_inbox(const struct task *a, const struct task *b)
{
    return config_same_inbox(a->subject, b->subject) &&
           config_same_kafka(&a->config->kafka, &b->config->kafka);
}

static usec_t inbox_silence(const struct task *task)
{
    const struct inbox_config *inbox = task->subject;
    return pg_longest_dial(inbox->postgres) + 2 * inbox->claim_timeout * TIMEOUTS_PER_TURN + RECOVERY_TIME;
}

static bool is_watched(const struct task *task)
{
    return task->config->http_listen.text != NULL;
}

static void run_timers(struct worker *worker)
{
    schema_timers_run((struct timers_job){ worker->task.subject, is_watched(&worker->task), &worker->stop,
                                           &worker->board });
}

static bool is_same_timers(const struct task *a, const struct task *b)
{
    return config_same_database(a->subject, b->subject) && is_watched(a) == is_watched(b);
}

static usec_t timers_silence(const struct task *task)
{
    const struct database_config *database = task->subject;
    return pg_longest_dial(database->postgres) + 2 * TIMERS_TIMEOUT * TIMEOUTS_PER_TURN;
}

static void run_exporter(struct worker *worker)
{
    exporter_run(worker->task.subject, &worker->stop, &worker->board);
}

static bool is_same_exporter(const struct task *a, const struct task *b)
{
    return strcmp(a->subject, b->subject) == 0;
}

static usec_t exporter_silence(const struct task *task)
{
    (void)task;
    return NAME_LOOKUP_TIME + 2 * EXPORT_TIMEOUT + SLACK;
}

static const struct task_kind lane_kind = { DUTY_DELIVER, run_lane, is_same_lane, lane_silence };
static const struct task_kind backlog_kind = { DUTY_ASSIST, run_backlog, is_same_outbox, chore_silence };
static const struct task_kind cleanup_kind = { DUTY_ASSIST, run_cleanup, is_same_outbox, chore_silence };
static const struct task_kind inbox_kind = { DUTY_DELIVER, run_inbox, is_same_inbox, inbox_silence };
static const struct task_kind timers_kind = { DUTY_ASSIST, run_timers, is_same_timers, timers_silence };
static const struct task_kind exporter_kind = { DUTY_REPORT, run_exporter, is_same_exporter,
                                                exporter_silence };

static void add(struct tasks *tasks, const struct task_kind *kind, struct task task)
{
    task.kind = kind;
    *array_push(tasks->items, tasks->count) = task;
}

struct tasks tasks_for(const struct config *config, usec_t drain_by)
{
    struct tasks tasks = { 0 };
    array_foreach(outbox, config->outboxes, config->outbox_count) {
        struct task task = {
            .config = config, .subject = outbox, .name = outbox->name, .drain_by = drain_by
        };
        if (config->http_listen.text && !drain_by)
            add(&tasks, &backlog_kind, task);
        if (outbox->cleanup.column.text && !drain_by)
            add(&tasks, &cleanup_kind, task);
        for (; task.lane < outbox->lanes; task.lane++)
            add(&tasks, &lane_kind, task);
    }
    array_foreach(inbox, config->inboxes, config->inbox_count)
        add(&tasks, &inbox_kind,
            (struct task){ .config = config, .subject = inbox, .name = inbox->name, .drain_by = drain_by });
    struct database_configs databases = config_databases(config->arena, config);
    array_foreach(database, databases.items, drain_by ? 0 : databases.count)
        add(&tasks, &timers_kind, (struct task){ .config = config, .subject = database });
    if (config->otlp_endpoint.text)
        add(&tasks, &exporter_kind, (struct task){ .config = config, .subject = config->otlp_endpoint.text });
    return tasks;
}
