#include "source/batch.h"

struct batch *batch_new(void)
{
    struct arena *arena = arena_new();
    struct batch *batch = arena_array(arena, struct batch, 1);
    *batch = (struct batch){ .arena = arena, .max_bytes = SIZE_MAX };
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
        event->record.partition = ANY_PARTITION;
}

struct selection batch_select(struct batch *batch, bool (*wanted)(const struct event *))
{
    struct selection selection = { arena_array(batch->arena, struct event *, batch->count), 0 };
    batch_foreach(event, batch)
        if (wanted(event))
            selection.events[selection.count++] = event;
    return selection;
}

size_t batch_size_in_bytes(const struct batch *batch)
{
    size_t bytes = 0;
    batch_foreach(event, batch)
        bytes += event->record.payload.size + event->record.key.size;
    return bytes;
}
