#include "relay/round.h"

#include "relay/account.h"
#include "relay/exactly_once.h"
#include "relay/publish.h"

static bool needs_lock(const struct event *event)
{
    return !event->locked && (event_is_pending(event) || event_is_confirmed(event));
}

/* Locking writes WAL, so a careful claim locks only the rows that have somewhere to go. */
static bool lock_what_can_go(struct relay *relay, struct batch *batch, usec_t deadline, struct error *err)
{
    if (batch->events[0].locked)
        return true;
    publisher_route(relay->publisher, batch, deadline);
    holds_screen(relay->holds, batch);
    struct selection wanted = batch_select(batch, needs_lock);
    bool asked = wanted.count == 0 || relay->source->lock(relay->source, batch, wanted, err);

    array_foreach(event, wanted.events, wanted.count)
        if (!(*event)->locked) {
            (*event)->outcome = asked ? OUTCOME_LOCKED : OUTCOME_SKIPPED;
            (*event)->reason = (*event)->reason ?: "another transaction has locked the row";
        }
    holds_screen(relay->holds, batch);
    return asked;
}

static bool deliver_and_settle(struct relay *relay, struct batch *batch, struct deadlines deadlines,
                               struct error *err)
{
    struct source *source = relay->source;
    receipts_apply(&relay->receipts, batch);
    holds_screen(relay->holds, batch);

    bool published = batch->count == 0 || (lock_what_can_go(relay, batch, deadlines.publish, err) &&
                                           (relay->config->delivery == DELIVERY_EXACTLY_ONCE
                                                ? exactly_once_publish(relay, batch, deadlines, err)
                                                : publish(relay, batch, deadlines.publish, err)));
    if (published && batch_select(batch, event_can_settle).count > 0)
        return source->settle(source, batch, err);
    source->abandon(source);
    return published;
}

static void spend_quota(struct relay *relay, const struct batch *batch)
{
    size_t letters = 0;
    batch_foreach(event, batch)
        letters += (event->outcome == OUTCOME_DEAD && !event->resumed) || event->buried;
    quota_spend(&relay->quota, letters, clock_now());
}

static bool is_settled(const struct event *event)
{
    return event->settling == SETTLING_DONE;
}

bool round_run(struct relay *relay, usec_t *next_round, struct error *err)
{
    usec_t start = clock_now();
    usec_t budget = relay->config->claim_timeout;
    struct deadlines deadlines = { .publish = start + budget / 100 * 70,
                                   .commit = start + budget / 100 * 85 };
    scoped_struct(batch) batch = batch_new();

    struct claim claim = holds_plan(relay->holds, batch->arena, start);
    claim.unlocked |= relay->failures > 0 || receipts_count(&relay->receipts) >= MAX_RECEIPTS;
    if (!relay->source->claim(relay->source, &claim, batch, err))
        return false;
    account_claim(relay, batch);
    bool done = deliver_and_settle(relay, batch, deadlines, err);

    receipts_update(&relay->receipts, batch);
    size_t changes = holds_judge(relay->holds, batch, clock_now());
    spend_quota(relay, batch);
    account_round(relay, batch, start);

    size_t settled = batch_select(batch, is_settled).count;
    bool rows_remain = !batch->exhaustive || batch_count(batch, OUTCOME_SKIPPED) > 0;
    bool more = rows_remain && (settled > 0 || changes > 0 || batch->count == 0);
    /* A round that achieved nothing rests in full, so that a slow claim cannot keep the server busy. */
    *next_round = more ? 0 : (settled > 0 ? start : clock_now()) + relay->config->poll_interval;
    return done;
}
