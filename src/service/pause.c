#include "service/pause.h"

#include "config/sources.h"
#include "kafka/group.h"
#include "relay/position.h"

#define LOOK_INTERVAL (5 * SECOND)
#define KAFKA_ANSWERS_WITHIN (2 * SECOND)

struct pause {
    struct task task;
    const struct outbox_config *outbox; /* one of these two */
    const struct inbox_config *inbox;
};

/* A backlog is measured from the position, which no lane reads now. */
static bool read_position(const struct pause *pause, struct error *err)
{
    const struct source_kind *kind = source_kind_of(pause->outbox);
    if (!kind->describe_position)
        return true;
    scoped_struct(arena) arena = arena_new();
    struct stored_position stored;
    /* This fails sooner than reading would. */
    scoped_struct(cluster) cluster = cluster_describe(&pause->outbox->kafka, KAFKA_ANSWERS_WITHIN, err);
    if (!cluster || !position_look_up(pause->outbox, arena, &stored, err))
        return false;
    scoped_struct(source) source = kind->open(pause->outbox, 0, pause->task.stop, err);
    return source && source->place(source, stored, err);
}

static bool measure_lag(struct pause *pause, struct error *err)
{
    const struct inbox_config *inbox = pause->inbox;
    struct status *status = &pause->task.status;
    struct group_lag lag = { 0 };
    scoped_struct(cluster) cluster = cluster_describe(&inbox->kafka, KAFKA_ANSWERS_WITHIN, err);
    status->has_backlog = cluster && group_measure(cluster, inbox->group, inbox->topics, NULL, &lag, err);
    status->backlog = BACKLOG_UNKNOWN;
    status->backlog.rows = lag.offsets;
    return status->has_backlog;
}

/* That Kafka is away may be the very reason for the pause, so nothing here counts as a failure. */
static bool step(struct task *task, struct error *err)
{
    struct pause *pause = (struct pause *)task;
    if (task_set_state(task, STATE_PAUSED))
        log_info("paused");
    task->is_done = task->drain_by;
    if (!task->is_done && !(pause->outbox ? read_position(pause, err) : measure_lag(pause, err)))
        log_debug("measuring while paused: %s", err->message);
    task->wake.at = clock_now() + LOOK_INTERVAL;
    return true;
}

static void free_pause(struct task *task)
{
    free(task);
}

static struct task *pause_new(struct pause fields, struct log_context log)
{
    static const struct task_type type = { step, .free = free_pause };
    struct pause *pause = allocate(struct pause, 1);
    *pause = fields;
    pause->task = (struct task){ &type, .log = log, .status.left = -1 };
    return &pause->task;
}

struct task *paused_outbox_new(const struct outbox_config *config)
{
    return pause_new((struct pause){ .outbox = config }, (struct log_context){ .name = config->name });
}

struct task *paused_inbox_new(const struct inbox_config *config)
{
    return pause_new((struct pause){ .inbox = config },
                     (struct log_context){ config->name, .is_inbox = true });
}
