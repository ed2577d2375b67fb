#include "relay/relay.h"

#include <sys/param.h>

#include "base/backoff.h"
#include "config/sources.h"
#include "relay/account.h"
#include "relay/exactly_once.h"
#include "relay/round.h"

#define LONGEST_OUTAGE_WAIT (5 * SECOND)
#define STANDBY_INTERVAL (200 * MILLISECOND)
#define SWEEP_INTERVAL (5 * SECOND)

static bool is_exactly_once(const struct relay *relay)
{
    return relay->config->delivery == DELIVERY_EXACTLY_ONCE;
}

static void close_source(struct relay *relay)
{
    source_free(take(relay->source));
    /* With the lock went the right to write, and another relay may have done so since. */
    if (is_exactly_once(relay))
        publisher_free(take(relay->publisher));
}

static bool open_source(struct relay *relay, struct error *err)
{
    relay->source = source_kind_of(relay->config)->open(relay->config, relay->job.lane, relay->job.stop, err);
    if (relay->source && !relay->publisher) {
        scoped(char) id = is_exactly_once(relay) ? exactly_once_id(relay) : NULL;
        relay->publisher = publisher_new(relay->job.kafka, id, relay->config->claim_timeout);
    }
    return relay->source != NULL;
}

static bool take_late_reports(struct relay *relay)
{
    bool any = false;
    for (struct late_report report; relay->publisher && publisher_late_report(relay->publisher, &report);
         any = true) {
        account_late(relay, receipts_resolve(&relay->receipts, report.ticket, report.delivered));
        holds_release_kafka(relay->holds);
    }
    return any;
}

/* Nothing is claimed while Kafka is in doubt: it would lock rows to no purpose. */
static bool reach_kafka(struct relay *relay, struct error *err)
{
    usec_t now = clock_now();
    if (publisher_ready(relay->publisher, now + MIN(relay->config->claim_timeout / 2, 2 * SECOND), err)) {
        if (relay->kafka_down_since)
            holds_release_kafka(relay->holds);
        relay->kafka_down_since = 0;
        return true;
    }
    relay->kafka_down_since = relay->kafka_down_since ?: now;
    /* It may be only this relay that is cut off, so a standby gets its chance. */
    if (relay->may_own && clock_now() - relay->kafka_down_since > relay->config->claim_timeout) {
        relay->may_own = false;
        close_source(relay);
    }
    return false;
}

/* Drops the receipts of rows that someone else has settled, changed or deleted. */
static bool sweep_receipts(struct relay *relay, struct error *err)
{
    size_t count = receipts_count(&relay->receipts);
    if (count == 0)
        relay->next_sweep = clock_now() + SWEEP_INTERVAL;
    if (clock_now() < relay->next_sweep)
        return true;
    relay->next_sweep = clock_now() + SWEEP_INTERVAL;

    scoped_struct(arena) arena = arena_new();
    struct slices rows = { arena_array(arena, struct slice, count), 0 };
    bool *exists = arena_array(arena, bool, count);
    receipts_foreach(receipt, &relay->receipts)
        rows.items[rows.count++] = row_ref_bytes(&receipt->ref);
    if (!relay->source->verify(relay->source, rows, exists, err))
        return false;
    receipts_foreach(receipt, &relay->receipts)
        if (!*exists++)
            receipts_remove(&relay->receipts, receipt);
    return true;
}

static usec_t stand_by(struct relay *relay)
{
    usec_t now = clock_now();
    if (relay->source->takes_turns) {
        account_state(relay, STATE_RELAYING);
        return now + MIN(relay->config->poll_interval, STANDBY_INTERVAL);
    }
    account_state(relay, STATE_STANDBY);
    holds_release_all(relay->holds);
    return now + STANDBY_INTERVAL;
}

/* Does the next thing that there is to do, and says when to come back. */
static bool turn(struct relay *relay, usec_t *resume_at, struct error *err)
{
    if (!relay->source && !open_source(relay, err))
        return false;
    if (!reach_kafka(relay, err))
        return false;
    take_late_reports(relay);

    bool owned;
    relay->may_own = true;
    if (!sweep_receipts(relay, err) || !relay->source->own(relay->source, &owned, err))
        return false;
    if (!owned) {
        *resume_at = stand_by(relay);
        return true;
    }
    if (is_exactly_once(relay) && !exactly_once_recover(relay, err))
        return false;

    usec_t next_round;
    if (relay->failures == 0)
        account_state(relay, STATE_RELAYING);
    if (!round_run(relay, &next_round, err))
        return false;
    account_state(relay, STATE_RELAYING);
    *resume_at = MIN(next_round, holds_next_due(relay->holds));
    return true;
}

/* Gives the time to try again. */
static usec_t suffer(struct relay *relay, const struct error *err)
{
    usec_t now = clock_now();
    if (relay->source && (err->kind == FAULT_OUTBOX || relay->source->is_broken(relay->source)))
        close_source(relay);
    /* The next round finds the rows at fault, and reports them. */
    if (relay->failures++ == 0 && err->kind == FAULT_SETTLING)
        return now;

    account_trouble(relay, err);

    /* A restart of Kafka is noticed by librdkafka, which has its own backoff. */
    usec_t longest = MIN(relay->config->retry.max, relay->kafka_down_since ? SECOND : LONGEST_OUTAGE_WAIT);
    return now + backoff_delay(relay->config->retry.initial, longest, relay->failures, &relay->seed);
}

static void rest(struct relay *relay, usec_t until)
{
    usec_t step = MIN(relay->config->claim_timeout / 8, SECOND / 4);
    until = MIN(until, relay->job.drain_by ?: NEVER);
    for (bool woken = false; !woken && clock_now() < until && !stop_requested(relay->job.stop);) {
        struct source *source = relay->source;
        struct error err;
        account_post(relay, false);
        usec_t deadline = MIN(until, clock_now() + step);
        if (!source)
            stop_wait(relay->job.stop, -1, 0, deadline);
        else if (!source->tick(source, &err) || !source->wait(source, deadline, &woken, &err))
            until = stop_requested(relay->job.stop) ? 0 : MIN(until, suffer(relay, &err));
        woken = relay->failures == 0 && (woken || take_late_reports(relay));
    }
}

/* -1 if they cannot be counted. */
static int64_t count_pending(struct relay *relay, size_t limit)
{
    size_t count;
    struct error unimportant;
    return relay->source && relay->source->backlog(relay->source, limit, &count, &unimportant)
               ? (int64_t)count
               : -1;
}

static bool is_finished(struct relay *relay, bool idle)
{
    if (!relay->job.drain_by)
        return false;
    bool timed_out = clock_now() >= relay->job.drain_by;
    if (idle || timed_out)
        relay->account.status.left = count_pending(relay, timed_out ? MOST_COUNTED : 1);
    return timed_out || relay->account.status.left == 0;
}

void relay_run(struct relay_job job)
{
    unsigned seed = (unsigned)clock_wall();
    struct relay relay = {
        .job = job,
        .config = job.outbox,
        .holds = holds_new(job.outbox, seed),
        .quota.per_minute = job.outbox->dead_letter.max_per_minute,
        .seed = seed,
    };
    account_open(&relay);
    while (!stop_requested(job.stop)) {
        struct error err;
        usec_t resume_at = 0;
        if (turn(&relay, &resume_at, &err))
            relay.failures = 0;
        else if (!stop_requested(job.stop))
            resume_at = suffer(&relay, &err);
        account_post(&relay, false);
        if (is_finished(&relay, relay.failures == 0 && resume_at != 0))
            break;
        rest(&relay, job.drain_by ? MIN(resume_at, clock_now() + SECOND) : resume_at);
    }
    account_close(&relay);
    source_free(relay.source);
    publisher_free(relay.publisher);
    receipts_clear(&relay.receipts);
    holds_free(relay.holds);
}
