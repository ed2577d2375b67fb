#include "deadletter/writer.h"

bool letters_prepare(struct publisher *publisher, const char *topic, usec_t deadline, struct error *err)
{
    static const struct property keep_for_ever[] = {
        { "cleanup.policy", "delete" },
        { "retention.ms", "-1" },
        { "retention.bytes", "-1" },
        { 0 },
    };
    return publisher_provide_topic(publisher, topic, keep_for_ever, deadline, err);
}

/* Applies what became of one of a letter's records. True if the letter should go on. */
static bool conclude(struct arena *arena, struct event *event, const struct event *sent, bool is_last)
{
    if (sent->outcome == OUTCOME_DELIVERED) {
        if (is_last)
            event->outcome = OUTCOME_DEAD;
        return !is_last;
    }
    if (sent->outcome == OUTCOME_IN_FLIGHT && is_last) {
        event->outcome = OUTCOME_IN_FLIGHT;
        event->ticket = sent->ticket;
        event->buried = true;
        return false;
    }
    if (sent->too_large)
        event->part_bytes = letter_smaller_parts(event->part_bytes, record_size(&sent->record));
    if (sent->outcome != OUTCOME_SKIPPED && !(sent->too_large && event->part_bytes))
        event->unburied = arena_format(arena, "%s", sent->reason);
    return false;
}

static void write_whole(struct publisher *publisher, struct arena *arena, struct letter *letters,
                        size_t count, usec_t deadline)
{
    scoped_struct(batch) batch = batch_new();
    batch_reserve(batch, count);
    for (size_t i = 0; i < count; i++)
        if (letters[i].event->part_bytes)
            batch->events[i].outcome = OUTCOME_SKIPPED;
        else
            batch->events[i].record = letter_records(batch->arena, &letters[i]).items[0];
    publisher_deliver(publisher, batch, deadline);
    for (size_t i = 0; i < count; i++)
        conclude(arena, letters[i].event, &batch->events[i], true);
}

/* One at a time and to one partition, so that a reader meets them in order and with none missing. */
static void write_parts(struct publisher *publisher, struct arena *arena, struct letter *letter,
                        usec_t deadline)
{
    scoped_struct(batch) batch = batch_new();
    struct records parts = letter_records(batch->arena, letter);
    int32_t partition = ANY_PARTITION;
    for (size_t i = 0; i < parts.count; i++) {
        batch_reserve(batch, 1);
        batch->events->record = parts.items[i];
        batch->events->record.partition = partition;
        publisher_deliver(publisher, batch, deadline);
        partition = batch->events->partition;
        if (!conclude(arena, letter->event, batch->events, i + 1 == parts.count))
            return;
    }
}

void letters_write(struct publisher *publisher, struct arena *arena, struct letter *letters, size_t count,
                   usec_t deadline)
{
    write_whole(publisher, arena, letters, count, deadline);
    array_foreach(letter, letters, count) {
        struct event *event = letter->event;
        for (size_t tried = 0;
             event->outcome == OUTCOME_BAD && event->part_bytes && event->part_bytes != tried;) {
            tried = event->part_bytes;
            write_parts(publisher, arena, letter, deadline);
        }
    }
}
