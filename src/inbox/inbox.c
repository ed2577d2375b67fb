#include "inbox/inbox.h"

#include <sys/param.h>

#include "base/backoff.h"
#include "inbox/burial.h"
#include "inbox/places.h"
#include "inbox/report.h"
#include "inbox/round.h"
#include "observe/log.h"

#define LONGEST_OUTAGE_WAIT (2 * SECOND)
#define LONGEST_POLL (100 * MILLISECOND)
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
    report_post(inbox, false);
    return !stop_requested(inbox->job.stop) && pg_keep_alive(inbox->handler->pg, &unimportant);
}

struct patience inbox_patience(struct inbox *inbox)
{
    return (struct patience){ inbox->job.drain_by ?: NEVER, keep_waiting, inbox };
}

static void leave_group(struct inbox *inbox)
{
    consumer_free(take(inbox->consumer));
    free(take(inbox->standings));
    free(take(inbox->stored_offsets));
    inbox->lacks_a_topic = false;
}

static void follow_rebalance(struct inbox *inbox)
{
    if (inbox->standings && inbox->generation == inbox->consumer->generation)
        return;
    free(inbox->standings);
    inbox->standings = allocate(struct standing, inbox->consumer->intake_count);
    free(inbox->stored_offsets);
    inbox->stored_offsets = allocate(int64_t, inbox->consumer->intake_count);
    inbox->recalled = 0;
    inbox->generation = inbox->consumer->generation;
}

/* Tops the queues up to a batch. It always polls, since that is what keeps it in the group. */
static bool read_records(struct inbox *inbox, struct error *err)
{
    size_t records = inbox->limit;
    size_t bytes = inbox->config->batch_bytes;
    usec_t deadline = clock_now() + LONGEST_POLL;
    array_foreach(intake, inbox->consumer->intakes, inbox->consumer->intake_count) {
        const struct standing *standing = standing_of(inbox, intake);
        if (intake->ready > 0)
            deadline = MIN(deadline, standing->due);
        if (standing->failures == 0) {
            records -= MIN(records, intake->count);
            bytes -= MIN(bytes, intake->bytes);
        } else if (intake->count >= MOST_WAITING_RECORDS || intake->bytes >= MOST_WAITING_BYTES) {
            consumer_pause(inbox->consumer, intake);
        }
    }
    bool read = consumer_poll(inbox->consumer, MAX(records, 1), MAX(bytes, 1), deadline, err);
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
        report_missing_topic(inbox, err);
    }
    return true;
}

/* What nothing else would notice: that a paused partition grows, or that an idle handler has gone. */
static bool survey(struct inbox *inbox, struct error *err)
{
    if (clock_now() < inbox->next_survey)
        return true;
    usec_t give_up = clock_now() + LONGEST_POLL;
    array_foreach(intake, inbox->consumer->intakes, inbox->consumer->intake_count)
        if (intake->paused && clock_now() < give_up)
            consumer_find_end(inbox->consumer, intake);
    burial_tidy(inbox);
    inbox->next_survey = clock_now() + SURVEY_INTERVAL;
    return handler_verify(inbox->handler, err) && places_catch_up(inbox, err);
}

/* A daemon that cannot handle records stays out of the group, so that its partitions go to one that can. */
static bool open_both(struct inbox *inbox, struct error *err)
{
    const struct inbox_config *config = inbox->config;
    if (!inbox->handler && !(inbox->handler = handler_open(config, inbox->job.stop, err))) {
        leave_group(inbox);
        return false;
    }
    if (!inbox->consumer &&
        !(inbox->consumer = consumer_new(inbox->job.kafka, config->group, config->topics, err)))
        return false;
    follow_rebalance(inbox);
    return true;
}

static bool turn(struct inbox *inbox, struct error *err)
{
    if (!open_both(inbox, err) || !read_records(inbox, err))
        return false;
    if (!inbox->consumer)
        return true;
    if (!places_start(inbox, err) || !inbox_round(inbox, err) || !survey(inbox, err)) {
        handler_free(take(inbox->handler));
        return false;
    }
    if (!consumer_reach(inbox->consumer, clock_now() + MIN(inbox->config->claim_timeout / 4, 2 * SECOND),
                        err))
        return false;
    report_working(inbox);
    return true;
}

static void suffer(struct inbox *inbox, const struct error *err)
{
    const struct retry_config *retry = &inbox->config->retry;
    report_trouble(inbox, err);
    report_post(inbox, true);
    usec_t longest = MIN(LONGEST_OUTAGE_WAIT, inbox->config->claim_timeout / 4);
    usec_t wait = backoff_delay(MIN(retry->initial, longest), longest, ++inbox->failures, &inbox->seed);
    stop_wait(inbox->job.stop, -1, 0, MIN(clock_now() + wait, inbox->job.drain_by ?: NEVER));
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

static bool is_finished(struct inbox *inbox)
{
    if (!inbox->job.drain_by)
        return false;
    if (is_drained(inbox))
        inbox->status.left = 0;
    else if (clock_now() >= inbox->job.drain_by)
        inbox->status.left = (inbox->consumer ? consumer_lag(inbox->consumer) : 0) ?: -1;
    else
        return false;
    return true;
}

void inbox_run(struct inbox_job job)
{
    struct inbox inbox = {
        .job = job,
        .config = job.inbox,
        .limit = MIN(FIRST_LIMIT, job.inbox->batch_size),
        .quota.per_minute = job.inbox->dead_letter.max_per_minute,
        .seed = (unsigned)clock_wall(),
        .status.left = -1,
    };
    while (!stop_requested(job.stop) && !is_finished(&inbox)) {
        struct error err;
        if (turn(&inbox, &err))
            inbox.failures = 0;
        else if (!stop_requested(job.stop))
            suffer(&inbox, &err);
        report_post(&inbox, false);
    }
    struct error unimportant;
    if (inbox.handler && inbox.consumer)
        places_catch_up(&inbox, &unimportant);
    report_post(&inbox, true);
    leave_group(&inbox);
    handler_free(inbox.handler);
    publisher_free(inbox.publisher);
}
