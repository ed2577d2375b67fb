#include "base/batch.h"

/* The most that Kafka's variable-length framing can take. */
enum {
    RECORD_FRAMING = 36,
    HEADER_FRAMING = 10,
};

struct batch *batch_new(void)
{
    struct arena *arena = arena_new();
    struct batch *batch = arena_array(arena, struct batch, 1);
    batch->arena = arena;
    return batch;
}

void batch_free(struct batch *batch)
{
    if (batch)
        arena_free(batch->arena);
}

void batch_reserve(struct batch *batch, size_t count)
{
    batch->events = arena_array(batch->arena, struct event, count);
    batch->count = count;
    batch_foreach(event, batch)
        event->partition = event->record.partition = ANY_PARTITION;
}

size_t batch_count(const struct batch *batch, enum outcome outcome)
{
    size_t count = 0;
    batch_foreach(event, batch)
        count += event->outcome == outcome;
    return count;
}

struct selection batch_select(struct batch *batch, bool (*wanted)(const struct event *))
{
    struct selection selection = { arena_array(batch->arena, struct event *, batch->count), 0 };
    batch_foreach(event, batch)
        if (wanted(event))
            selection.events[selection.count++] = event;
    return selection;
}

size_t record_size(const struct record *record)
{
    size_t size = RECORD_FRAMING + record->key.size + record->payload.size;
    array_foreach(header, record->headers, record->header_count)
        size += HEADER_FRAMING + header->name.size + header->value.size;
    return size;
}

bool record_shares_key(const struct record *a, const struct record *b)
{
    return a->key.data && slice_equal(a->key, b->key) && slice_equal(a->topic, b->topic);
}

const struct header *record_header(const struct record *record, const char *name)
{
    for (size_t i = record->header_count; i-- > 0;)
        if (slice_equal(record->headers[i].name, slice_of(name)))
            return &record->headers[i];
    return NULL;
}
