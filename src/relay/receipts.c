#include "relay/receipts.h"

#include <xxhash.h>

#define is_same(a, b, member) (memcmp(&(a).member, &(b).member, sizeof(a).member) == 0)

void progress_release(struct progress *progress)
{
    free(progress->reason);
    free(progress->error);
    letter_writer_free(progress->letter);
    *progress = (struct progress){ 0 };
}

size_t receipts_count(const struct receipts *receipts)
{
    return HASH_CNT(by_ref, receipts->by_ref);
}

static struct receipt *with_ref(const struct receipts *receipts, const struct row_ref *ref)
{
    struct receipt *receipt;
    HASH_FIND(by_ref, receipts->by_ref, ref, sizeof *ref, receipt);
    return receipt;
}

static struct receipt *with_id(const struct receipts *receipts, uint64_t id)
{
    struct receipt *receipt;
    HASH_FIND(by_id, receipts->by_id, &id, sizeof id, receipt);
    return receipt;
}

void receipts_remove(struct receipts *receipts, struct receipt *receipt)
{
    HASH_DELETE(by_ref, receipts->by_ref, receipt);
    if (receipt->print.id)
        HASH_DELETE(by_id, receipts->by_id, receipt);
    progress_release(&receipt->progress);
    free(receipt);
}

void receipts_add(struct receipts *receipts, struct row_ref ref, struct fingerprint print,
                  struct progress progress)
{
    struct receipt *receipt = with_ref(receipts, &ref);
    if (receipt)
        receipts_remove(receipts, receipt);
    receipt = allocate(struct receipt, 1);
    *receipt = (struct receipt){ .ref = ref, .print = print, .progress = progress };
    HASH_ADD(by_ref, receipts->by_ref, ref, sizeof ref, receipt);
    if (print.id)
        HASH_ADD(by_id, receipts->by_id, print.id, sizeof print.id, receipt);
}

/*
 * For a row with the receipt's ref or id. To take it for another repeats it, and to take another for it loses
 * that one, so doubt means no.
 */
static bool is_for(const struct receipts *receipts, const struct receipt *receipt, const struct event *event)
{
    if (!is_same(receipt->ref, event->ref, table))
        return false;
    bool is_rewritten = !is_same(receipt->ref, event->ref, file);
    bool is_of_format_1 = receipt->print.id == receipt->print.identity;
    if (receipt->print.identity == event->print.identity &&
        (event->has_unique_id || !is_rewritten || is_of_format_1))
        return true;
    if (is_of_format_1)
        return false;

    /* Where ids repeat, a twin is told from the row itself by its place, until a rewrite moves both. */
    if (!event->has_unique_id && !is_rewritten && !is_same(receipt->ref, event->ref, place))
        return false;
    bool is_same_version = is_same(receipt->ref, event->ref, version);
    if (receipt->print.mapping != event->print.mapping)
        return is_same_version || (receipts->are_unsettled && is_rewritten);
    return receipt->print.content == event->print.content && (is_same_version || receipts->are_unsettled);
}

bool receipts_take(struct receipts *receipts, const struct event *event, struct progress *progress)
{
    if (!receipts->by_ref)
        return false;
    struct receipt *const candidates[] = {
        with_ref(receipts, &event->ref),
        with_id(receipts, event->print.id),
        /* The id was unique when the receipt was made. */
        with_id(receipts, XXH3_64bits(event->label.data, event->label.size)),
        /* A marker of format 1 has no ids. */
        with_id(receipts, event->print.identity),
    };
    array_foreach(candidate, candidates, LENGTH(candidates))
        if (*candidate && is_for(receipts, *candidate, event)) {
            *progress = (*candidate)->progress;
            (*candidate)->progress = (struct progress){ 0 };
            receipts_remove(receipts, *candidate);
            return true;
        }
    /* One for an earlier version would hide this version's, once a rewrite leaves only the id to go by. */
    struct receipt *outdated = event->has_unique_id ? candidates[1] : NULL;
    if (outdated && is_same(outdated->ref, event->ref, table))
        receipts_remove(receipts, outdated);
    return false;
}
