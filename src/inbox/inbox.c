#include "inbox/inbox.h"

#include <inttypes.h>
#include <sys/param.h>

#include "inbox/calls.h"
#include "inbox/dead_letter.h"
#include "inbox/places.h"

#define LONGEST_OUTAGE_WAIT (2 * SECOND)
#define POLL_INTERVAL (100 * MILLISECOND)
#define SURVEY_INTERVAL (2 * SECOND)

enum {
    FIRST_LIMIT = 32,
    /* A partition that waits is paused once it has this much. Pausing throws away what was fetched ahead. */
    MOST_WAITING_RECORDS = 100,
    MOST_WAITING_BYTES = 256 << 10,
};

static bool keep_waiting(void *context)
{
    struct inbox *inbox = context;
    struct error unimportant;
    task_post(&inbox->task, false);
    return !stop_requested(inbox->task.stop) && pg_keep_alive(inbox->handler->pg, &unimportant);
}

struct patience inbox_patience(struct inbox *inbox)
{
    return (struct patience){ inbox->task.drain_by ?: NEVER, keep_waiting, inbox };
}

void inbox_report_missing_topic(struct inbox *inbox, const struct error *err)
{
    log_warn("waiting for a topic: %s", err->message);
    inbox->task.status.errors[FAULT_TOPIC]++;
    inbox->task.status.retries++;
    status_note(&inbox->task.status, FAULT_TOPIC, err->message, clock_wall());
}

static void leave_group(struct inbox *inbox)
{
    calls_end(inbox);
    consumer_free(take(inbox->consumer));
    free(take(inbox->partitions));
    inbox->lacks_a_topic = false;
}

static void follow_rebalance(struct inbox *inbox)
{
    if (inbox->partitions && inbox->generation == inbox->consumer->generation)
        return;
    calls_end(inbox);
    free(inbox->partitions);
    inbox->partitions = allocate(struct partition_state, inbox->consumer->intake_count);
    inbox->recalled = 0;
    inbox->generation = inbox->consumer->generation;
}

/* Tops the queues up to a batch. It always polls, since that is what keeps it in the group. */
static bool read_records(struct inbox *inbox, struct error *err)
{
    size_t records = inbox->limit;
    size_t bytes = inbox->config->batch_bytes;
    array_foreach(intake, inbox->consumer->intakes, inbox->consumer->intake_count) {
        const struct partition_state *state = state_of(inbox, intake);
        /* Records pile up behind a slow call too. */
        bool is_full = intake->count > 2 * (size_t)inbox->config->batch_size + MOST_WAITING_RECORDS ||
                       (intake->count > 1 && intake->bytes > 2 * inbox->config->batch_bytes);
        if (state->failures == 0 && !is_full) {
            records -= MIN(records, intake->count);
            bytes -= MIN(bytes, intake->bytes);
        } else if (intake->count >= MOST_WAITING_RECORDS || intake->bytes >= MOST_WAITING_BYTES) {
            consumer_pause(inbox->consumer, intake);
        }
    }
    bool read = consumer_poll(inbox->consumer, MAX(records, 1), MAX(bytes, 1), err);
    follow_rebalance(inbox);
    if (inbox->consumer->is_outdated) {
        /* librdkafka holds on to what it knew of a topic. */
        log_warn("%s; joining the group again", err->message);
        leave_group(inbox);
        return true;
    }
    if (!read && err->kind != FAULT_TOPIC) {
        leave_group(inbox);
        return false;
    }
    if (!read) {
        inbox->lacks_a_topic = true;
        inbox_report_missing_topic(inbox, err);
    }
    return true;
}

/* What nothing else would notice: that a paused partition grows, or that an idle handler has gone. */
static bool survey(struct inbox *inbox, struct error *err)
{
    if (clock_now() < inbox->next_survey)
        return true;
    usec_t give_up = clock_now() + POLL_INTERVAL;
    array_foreach(intake, inbox->consumer->intakes, inbox->consumer->intake_count)
        if (intake->paused && clock_now() < give_up)
            consumer_find_end(inbox->consumer, intake);
    if (!inbox->letters.writer && clock_now() - inbox->letters.used_at > MINUTE)
        inbox_end_letters(inbox);
    inbox->next_survey = clock_now() + SURVEY_INTERVAL;
    return handler_verify(inbox->handler, err) && places_catch_up(inbox, err);
}

/* A daemon that cannot handle records stays out of the group, so that its partitions go to one that can. */
static bool open_both(struct inbox *inbox, struct error *err)
{
    const struct inbox_config *config = inbox->config;
    if (!inbox->handler && !(inbox->handler = handler_open(config, inbox->task.stop, err))) {
        leave_group(inbox);
        return false;
    }
    if (!inbox->consumer &&
        !(inbox->consumer = consumer_new(&config->kafka, config->group, config->topics, err)))
        return false;
    follow_rebalance(inbox);
    return true;
}

static bool is_drained(const struct inbox *inbox)
{
    const struct consumer *consumer = inbox->consumer;
    if (!consumer || consumer->intake_count == 0)
        return false;
    array_foreach(intake, consumer->intakes, consumer->intake_count)
        if (intake->first || !intake->at_end)
            return false;
    return true;
}

static void report_working(struct inbox *inbox)
{
    struct task *task = &inbox->task;
    const struct consumer *consumer = inbox->consumer;
    const struct error *trouble = calls_trouble(inbox);
    if (trouble) {
        task->status.trouble = *trouble;
        task_set_state(task, trouble->kind == FAULT_OUTBOX ? STATE_STOPPED : STATE_OUTAGE);
        return;
    }
    /* The handler lacks a table or a privilege. Records that do not need it still go. */
    array_foreach(state, inbox->partitions, consumer->intake_count)
        if (state->failures > 0 && state->kind == FAULT_OUTBOX) {
            error_set(&task->status.trouble, FAULT_OUTBOX, "the handler cannot work: %s", state->reason);
            task_set_state(task, STATE_STOPPED);
            return;
        }
    if (consumer->intake_count > 0) {
        if (task_set_state(task, STATE_RELAYING))
            log_info("consuming");
    } else if (consumer->has_joined || inbox->lacks_a_topic) {
        if (task_set_state(task, STATE_STANDBY))
            log_info("standing by: the group has given this daemon no partition");
    } else if (state_is_trouble(task->status.state)) {
        task_set_state(task, STATE_STARTING);
    }
}

static struct wake next_wake(const struct inbox *inbox)
{
    const struct consumer *consumer = inbox->consumer;
    usec_t at = consumer->has_more ? 0 : clock_now() + POLL_INTERVAL;
    array_foreach(intake, consumer->intakes, consumer->intake_count)
        if (intake->ready > 0)
            at = MIN(at, state_of(inbox, intake)->due);
    return (struct wake){ at, consumer->news_fd };
}

static bool step(struct task *task, struct error *err)
{
    struct inbox *inbox = (struct inbox *)task;
    if (!open_both(inbox, err) || !read_records(inbox, err))
        return false;
    if (!inbox->consumer)
        return true;
    if (!places_start(inbox, err) || !(inbox->config->url.text ? calls_round : inbox_round)(inbox, err) ||
        !survey(inbox, err)) {
        handler_free(take(inbox->handler));
        return false;
    }
    if (!consumer_reach(inbox->consumer, clock_now() + MIN(inbox->config->claim_timeout / 4, 2 * SECOND),
                        err))
        return false;
    report_working(inbox);
    if (!inbox->config->url.text)
        task->wake = next_wake(inbox);
    task->is_done = task->drain_by && is_drained(inbox);
    return true;
}

static struct retry recover(struct task *task, struct error *err)
{
    (void)err;
    struct inbox *inbox = (struct inbox *)task;
    struct retry retry = { .initial = inbox->config->retry.initial,
                           .max = MIN(LONGEST_OUTAGE_WAIT, inbox->config->claim_timeout / 4) };
    if (inbox->has_foreign_group) {
        leave_group(inbox);
        retry.extra = MINUTE; /* each joining interrupts the group's rightful members */
    }
    inbox->has_foreign_group = false;
    return retry;
}

static void list_holds(struct inbox *inbox)
{
    struct status *status = &inbox->task.status;
    array_foreach(intake, inbox->consumer->intakes, inbox->consumer->intake_count) {
        const struct partition_state *state = state_of(inbox, intake);
        if (state->failures == 0 || status->held++ >= HELD_SHOWN)
            continue;
        struct held_row *held = &status->longest_held[status->held - 1];
        scoped(char) reason = text_printable(slice_of(state->reason));
        *held = (struct held_row){ .attempts = state->attempts };
        snprintf(held->row, sizeof held->row, "%d:%" PRId64, intake->partition,
                 intake->first->message->offset + state->failed_ahead);
        text_copy(held->topic, sizeof held->topic, intake->topic);
        text_copy(held->reason, sizeof held->reason, reason);
    }
}

static void describe(struct task *task)
{
    struct inbox *inbox = (struct inbox *)task;
    struct status *status = &task->status;
    status->held = 0;
    status->partitions = inbox->consumer ? inbox->consumer->intake_count : 0;
    status->backlog = BACKLOG_UNKNOWN;
    status->has_backlog = inbox->consumer != NULL;
    if (inbox->consumer) {
        status->backlog.rows = consumer_lag(inbox->consumer);
        list_holds(inbox);
    }
}

static void free_inbox(struct task *task)
{
    struct inbox *inbox = (struct inbox *)task;
    struct error unimportant;
    if (inbox->handler && inbox->consumer)
        places_catch_up(inbox, &unimportant);
    bool is_late = task->drain_by && clock_now() >= task->drain_by && inbox->consumer;
    task->status.left = task->is_done ? 0 : is_late ? consumer_lag(inbox->consumer) ?: -1 : -1;
    task_post(task, true);
    leave_group(inbox);
    handler_free(inbox->handler);
    inbox_end_letters(inbox);
    free(inbox);
}

struct task *inbox_new(const struct inbox_config *config)
{
    static const struct task_type type = { step, .recover = recover, .describe = describe,
                                           .free = free_inbox };
    struct inbox *inbox = allocate(struct inbox, 1);
    *inbox = (struct inbox){
        .task = { &type, .log = { config->name, .is_inbox = true }, .status.left = -1 },
        .config = config,
        .limit = config->url.text ? config->batch_size : MIN(FIRST_LIMIT, config->batch_size),
        .letters.quota.per_minute = config->dead_letter.max_per_minute,
    };
    return &inbox->task;
}
