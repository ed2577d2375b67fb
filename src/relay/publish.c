#include "relay/publish.h"

#include "base/text.h"
#include "deadletter/writer.h"

enum {
    /* It must fit the varchar(255) that many tables keep errors in. */
    REASON_CAPACITY = 256,
};

static void withhold(struct selection events, const char *why)
{
    array_foreach(event, events.events, events.count)
        (*event)->unburied = why;
}

static struct selection letters_due(struct relay *relay, struct batch *batch)
{
    struct selection due = { arena_array(batch->arena, struct event *, batch->count), 0 };
    batch_foreach(event, batch)
        if (event->outcome == OUTCOME_BAD && event->attempts >= relay->config->retry.attempts &&
            !event->unburied)
            due.events[due.count++] = event;

    size_t allowed = due.count > 0 ? quota_left(&relay->quota, clock_now()) : 0;
    if (due.count > allowed) {
        withhold(selection_part(due, allowed, due.count),
                 arena_format(batch->arena, "dead_letter.max_per_minute is %u", relay->quota.per_minute));
        due.count = allowed;
    }
    return due;
}

static bool draft(struct relay *relay, struct batch *batch, struct letter *letter, struct error *err)
{
    struct event *event = letter->event;
    char *reason = arena_alloc(batch->arena, REASON_CAPACITY);
    text_copy(reason, REASON_CAPACITY, event_full_reason(event));
    event->full_reason = reason;
    if (!event->locked) {
        event->unburied = "another transaction has locked or changed the row";
    } else if (event->uncomputable &&
               !relay->source->whole_row(relay->source, batch, event, &letter->whole_row, err)) {
        event->unburied = arena_format(batch->arena, "%s", err->message);
        return err->kind != FAULT_OUTAGE;
    } else if (event->uncomputable && !letter->whole_row.data) {
        event->unburied = "the whole row is more than max_event_bytes allows";
    }
    return true;
}

static bool bury(struct relay *relay, struct batch *batch, usec_t deadline, struct error *err)
{
    struct selection due = letters_due(relay, batch);
    if (due.count == 0)
        return true;
    if (!letters_prepare(relay->publisher, relay->config->dead_letter.topic, deadline, err)) {
        withhold(due, arena_format(batch->arena, "%s", err->message));
        return true;
    }
    if (!relay->source->lock(relay->source, batch, due, err))
        return false;

    struct letter *letters = arena_array(batch->arena, struct letter, due.count);
    size_t count = 0;
    size_t bytes = 0;
    for (size_t i = 0; i < due.count && bytes < relay->config->batch_bytes && clock_now() < deadline; i++) {
        struct letter letter = { .owner = relay->config->name,
                                 .topic = relay->config->dead_letter.topic,
                                 .event = due.events[i],
                                 .failed_at = clock_wall() };
        if (!draft(relay, batch, &letter, err))
            return false;
        bytes += letter.whole_row.size;
        if (!letter.event->unburied)
            letters[count++] = letter;
    }
    letters_write(relay->publisher, batch->arena, letters, count, deadline);
    return true;
}

bool publish(struct relay *relay, struct batch *batch, usec_t deadline, struct error *err)
{
    publisher_deliver(relay->publisher, batch, deadline);
    holds_screen(relay->holds, batch);
    return publisher_is_spoilt(relay->publisher) || bury(relay, batch, deadline, err);
}
