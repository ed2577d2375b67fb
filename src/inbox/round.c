#include <inttypes.h>
#include <sys/param.h>

#include "inbox/dead_letter.h"
#include "inbox/places.h"
#include "inbox/recall.h"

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
    size_t allowance = MIN(partition_allowance(state_of(inbox, intake)), intake->ready);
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
    size_t count = inbox->consumer->intake_count;
    size_t start = inbox->next_turn;
    usec_t now = clock_now();
    struct plan plan = { .shares = arena_array(arena, struct share, count) };
    for (size_t i = 0; i < count && has_room(inbox, &plan); i++) {
        size_t at = (start + i) % count;
        struct intake *intake = &inbox->consumer->intakes[at];
        const struct partition_state *state = &inbox->partitions[at];
        if (intake->ready == 0 || state->due > now || (state->suspects && plan.count > 0))
            continue;
        if (plan.count == 0) {
            plan.messages = arena_array(arena, struct message, inbox->limit);
            inbox->next_turn = at + 1;
        }
        add_share(inbox, arena, &plan, intake);
        if (state->suspects)
            break;
    }
    return plan;
}

static void pass(struct inbox *inbox, struct share share)
{
    partition_pass(state_of(inbox, share.intake), share.count);
    consumer_advance(inbox->consumer, share.intake, share.count);
}

/* The partition's first record has failed alone. */
static void report_hold(struct inbox *inbox, const struct intake *intake, bool letter_failed,
                        const char *hint)
{
    const struct partition_state *state = state_of(inbox, intake);
    scoped(char) news = text_format("record %d:%" PRId64 " of %s", intake->partition,
                                    intake->first->message->offset, intake->topic);
    if (letter_failed || state->kind == FAULT_OUTBOX)
        log_line(LEVEL_ERROR, hint, "%s stays and holds its partition: %s", news, state->reason);
    else if (state->failures == 1)
        log_line(LEVEL_WARN, hint, "%s failed and will be tried again: %s", news, state->reason);
    scoped(char) incident = text_format("%s: %s", news, state->reason);
    status_note(&inbox->task.status, state->kind, incident, clock_wall());
    inbox->task.status.retries++;
}

static void judge_alone(struct inbox *inbox, struct share share, const struct message *message,
                        const struct error *cause)
{
    struct partition_state *state = state_of(inbox, share.intake);
    partition_hold(state, cause, &inbox->config->retry, clock_now(), &inbox->task.seed);
    inbox->task.status.errors[cause->kind]++;

    bool needs_letter = pg_error_is(cause, SQLSTATE_MAY_BE_REPEAT) ||
                        (cause->kind == FAULT_ROW && state->attempts >= inbox->config->retry.attempts);
    struct error dead_letter_error;
    if (needs_letter && inbox_dead_letter(inbox, message, state, error_in_full(cause), &dead_letter_error)) {
        pass(inbox, share);
        return;
    }
    if (needs_letter)
        snprintf(state->reason, sizeof state->reason, "%.180s; no dead letter: %.180s", cause->message,
                 dead_letter_error.message);
    report_hold(inbox, share.intake, needs_letter, cause->hint);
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
    bool done = handler_call(inbox->handler, plan.messages, plan.count,
                             places_after(arena, plan.shares, plan.share_count), &handled, &cause);
    if (!done && pg_error_is(&cause, SQLSTATE_NEEDS_RECALL))
        return inbox->has_recalled_all ? handler_end_recall(inbox->handler, plan.messages, plan.count, err)
                                       : recall_more(inbox, err);
    inbox->limit = pace_next(inbox->limit, inbox->config->batch_size, plan.count, clock_now() - started,
                             inbox->config->claim_timeout / BATCHES_PER_TIMEOUT);
    if (done) {
        inbox->task.status.published += handled;
        inbox->task.status.repeated += plan.count - handled;
        array_foreach(share, plan.shares, plan.share_count) {
            pass(inbox, *share);
            state_of(inbox, share->intake)->stored_offset = intake_first_undone(share->intake);
        }
        return true;
    }

    /* The handler or the schema may have gone, which is no record's doing. */
    bool is_connected = !inbox->handler->pg->broken;
    if (is_connected && !handler_verify(inbox->handler, err))
        return false;
    if (pg_error_is(&cause, SQLSTATE_MAY_BE_REPEAT))
        text_copy(cause.message, sizeof cause.message,
                  "it may be a repeat of a record from before the upgrade");
    if (plan.count == 1)
        judge_alone(inbox, *plan.shares, plan.messages, &cause);
    else
        array_foreach(share, plan.shares, plan.share_count)
            partition_suspect(state_of(inbox, share->intake), share->count);
    *err = cause;
    return is_connected && places_catch_up(inbox, err);
}
