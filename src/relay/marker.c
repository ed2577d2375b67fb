#include "relay/marker.h"

#include "deadletter/letter.h"

enum {
    FORMAT = 1,
};

struct entry {
    struct identity identity;
    struct row_ref ref;
    char fate;
};

_Static_assert(sizeof(struct entry) == 31, "an entry is stored as it is in memory");

static struct entry entry_of(struct identity identity, struct row_ref ref, bool dead)
{
    return (struct entry){ identity, ref, dead ? 'D' : 'S' };
}

struct slice marker_write(const struct receipts *receipts, struct batch *batch)
{
    char *marker =
        arena_alloc(batch->arena, 1 + sizeof(struct entry) * (receipts_count(receipts) + batch->count));
    marker[0] = FORMAT;
    struct entry *next = (struct entry *)(marker + 1);
    receipts_foreach(receipt, receipts)
        *next++ = entry_of(receipt->identity, receipt->ref, receipt->dead);
    batch_foreach(event, batch)
        if (event_is_fresh(event))
            *next++ = entry_of(event->identity, event->ref, event->outcome == OUTCOME_DEAD);
    return (struct slice){ marker, (size_t)((char *)next - marker) };
}

bool marker_read(struct slice marker, struct receipts *receipts, struct error *err)
{
    if (marker.size % sizeof(struct entry) != 1 || marker.data[0] != FORMAT) {
        error_set(err, FAULT_OUTBOX,
                  "the last exactly-once marker is not in a format that this version knows");
        return error_hint(err, "run the version of outboxd that wrote it, or a later one");
    }
    scoped_struct(arena) arena = arena_new();
    array_foreach(entry, (const struct entry *)(marker.data + 1), marker.size / sizeof(struct entry)) {
        struct event event = { .identity = entry->identity, .ref = entry->ref, .outcome = OUTCOME_DELIVERED };
        if (entry->fate == 'D') {
            event.outcome = OUTCOME_DEAD;
            event.reason = arena_format(arena, "see dead letter %s", letter_id(arena, &entry->identity));
        }
        receipts_add(receipts, &event);
    }
    return true;
}
