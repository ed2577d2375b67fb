#include "relay/receipts.h"

static struct receipt *find(const struct receipts *receipts, const struct event *event)
{
    struct receipt *receipt;
    HASH_FIND(hh, receipts->first, &event->identity, sizeof event->identity, receipt);
    return receipt;
}

void receipts_remove(struct receipts *receipts, struct receipt *receipt)
{
    HASH_DEL(receipts->first, receipt);
    free(receipt->reason);
    free(receipt);
}

void receipts_clear(struct receipts *receipts)
{
    receipts_foreach(receipt, receipts)
        receipts_remove(receipts, receipt);
}

size_t receipts_count(const struct receipts *receipts)
{
    return HASH_COUNT(receipts->first);
}

void receipts_add(struct receipts *receipts, const struct event *event)
{
    struct receipt *receipt = find(receipts, event);
    if (!receipt) {
        receipt = allocate(struct receipt, 1);
        receipt->identity = event->identity;
        receipt->dead = event->outcome == OUTCOME_DEAD || event->buried;
        receipt->ticket = event->outcome == OUTCOME_IN_FLIGHT ? event->ticket : 0;
        receipt->reason = receipt->dead ? must(strdup(event_full_reason(event))) : NULL;
        HASH_ADD(hh, receipts->first, identity, sizeof receipt->identity, receipt);
    }
    receipt->ref = event->ref;
}

void receipts_apply(const struct receipts *receipts, struct batch *batch)
{
    bool full = receipts_count(receipts) >= MAX_RECEIPTS;
    batch_foreach(event, batch) {
        const struct receipt *receipt = find(receipts, event);
        if (receipt && receipt->ticket) {
            event->outcome = OUTCOME_IN_FLIGHT;
            event->reason = "Kafka has not confirmed it yet";
        } else if (receipt) {
            event->outcome = receipt->dead ? OUTCOME_DEAD : OUTCOME_DELIVERED;
            event->reason = receipt->dead ? "it has become a dead letter" : NULL;
            event->full_reason = arena_copy(batch->arena, slice_of(receipt->reason)).data;
        } else if (full) {
            event->outcome = OUTCOME_SKIPPED;
        }
        event->resumed = receipt != NULL;
    }
}

void receipts_update(struct receipts *receipts, const struct batch *batch)
{
    batch_foreach(event, batch) {
        struct receipt *spent =
            event->resumed && event->settling == SETTLING_DONE ? find(receipts, event) : NULL;
        if (spent)
            receipts_remove(receipts, spent);
        else if (event->settling != SETTLING_DONE &&
                 (event_is_confirmed(event) || event->outcome == OUTCOME_IN_FLIGHT))
            receipts_add(receipts, event);
    }
}

struct late_tally receipts_resolve(struct receipts *receipts, uint64_t ticket, bool delivered)
{
    struct late_tally tally = { 0 };
    receipts_foreach(receipt, receipts) {
        if (receipt->ticket != ticket)
            continue;
        receipt->ticket = 0;
        if (delivered)
            ++*(receipt->dead ? &tally.dead_letters : &tally.published);
        else
            receipts_remove(receipts, receipt);
    }
    return tally;
}
