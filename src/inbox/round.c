#include "inbox/round.h"

#include <sys/param.h>

#include "inbox/burial.h"
#include "inbox/places.h"
#include "inbox/recall.h"
#include "inbox/report.h"

enum {
    BATCHES_PER_TIMEOUT = 20,
};

struct plan {
    struct message *messages;
    size_t count;
    size_t bytes;
    struct share *shares;
    size_t share_count;
};

static bool has_room(const struct inbox *inbox, const struct plan *plan)
{
    return plan->count < inbox->limit && plan->bytes < inbox->config->batch_bytes;
}

static void add_share(const struct inbox *inbox, struct arena *arena, struct plan *plan,
                      struct intake *intake)
{
    struct share *share = &plan->shares[plan->share_count++];
    size_t allowance = MIN(standing_allowance(standing_of(inbox, intake)), intake->ready);
    share->intake = intake;
    for (const struct fetched *fetched = intake->first;
         fetched && share->count < allowance && has_room(inbox, plan); fetched = fetched->next) {
        plan->messages[plan->count] = message_of(arena, fetched->message);
        plan->bytes += record_size(&plan->messages[plan->count++].record);
        share->count++;
    }
}

/* The partitions take turns to start a batch. One under suspicion has its batch to itself. */
static struct plan plan_batch(struct inbox *inbox, struct arena *arena)
{
    size_t partitions = inbox->consumer->intake_count;
    size_t start = inbox->next_turn;
    usec_t now = clock_now();
    struct plan plan = { .shares = arena_array(arena, struct share, partitions) };
    for (size_t i = 0; i < partitions && has_room(inbox, &plan); i++) {
        size_t at = (start + i) % partitions;
        struct intake *intake = &inbox->consumer->intakes[at];
        const struct standing *standing = &inbox->standings[at];
        if (intake->ready == 0 || standing->due > now || (standing->suspects && plan.count > 0))
            continue;
        if (plan.count == 0) {
            plan.messages = arena_array(arena, struct message, inbox->limit);
            inbox->next_turn = at + 1;
        }
        add_share(inbox, arena, &plan, intake);
        if (standing->suspects)
            break;
    }
    return plan;
}

static void pass(struct inbox *inbox, struct share share)
{
    standing_pass(standing_of(inbox, share.intake), share.count);
    consumer_advance(inbox->consumer, share.intake, share.count);
}

static void judge_alone(struct inbox *inbox, struct share share, const struct message *message,
                        const struct error *cause)
{
    struct standing *standing = standing_of(inbox, share.intake);
    standing_hold(standing, cause, &inbox->config->retry, clock_now(), &inbox->seed);
    inbox->status.errors[cause->kind]++;

    bool is_doomed = cause->kind == FAULT_ROW && standing->attempts >= inbox->config->retry.attempts;
    struct error unburied;
    if (is_doomed && burial_write(inbox, message, standing, error_in_full(cause), &unburied)) {
        pass(inbox, share);
        return;
    }
    if (is_doomed)
        snprintf(standing->reason, sizeof standing->reason, "%.180s; no dead letter: %.180s", cause->message,
                 unburied.message);
    report_hold(inbox, share.intake, is_doomed, cause->hint);
}

bool inbox_round(struct inbox *inbox, struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    struct plan plan = plan_batch(inbox, arena);
    if (plan.count == 0)
        return pg_keep_alive(inbox->handler->pg, err);

    size_t handled;
    struct error cause;
    usec_t started = clock_now();
    inbox->handler->can_recall = !inbox->has_recalled_all;
    bool done = handler_call(inbox->handler, plan.messages, plan.count,
                             places_after(arena, plan.shares, plan.share_count), &handled, &cause);
    if (!done && inbox->handler->can_recall && pg_error_is(&cause, SQLSTATE_NEEDS_RECALL))
        return recall_more(inbox, err);
    inbox->limit = pace_next(inbox->limit, inbox->config->batch_size, plan.count, clock_now() - started,
                             inbox->config->claim_timeout / BATCHES_PER_TIMEOUT);
    if (done) {
        inbox->status.published += handled;
        inbox->status.repeated += plan.count - handled;
        array_foreach(share, plan.shares, plan.share_count) {
            pass(inbox, *share);
            *stored_offset_of(inbox, share->intake) = intake_first_undone(share->intake);
        }
        return true;
    }

    /* The handler or the schema may have gone, which is no record's doing. */
    bool is_connected = !inbox->handler->pg->broken;
    if (is_connected && !handler_verify(inbox->handler, err))
        return false;
    if (plan.count == 1)
        judge_alone(inbox, *plan.shares, plan.messages, &cause);
    else
        array_foreach(share, plan.shares, plan.share_count)
            standing_suspect(standing_of(inbox, share->intake), share->count);
    *err = cause;
    return is_connected && places_catch_up(inbox, err);
}
