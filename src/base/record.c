#include "base/record.h"

/* The most that Kafka's variable-length framing can take. */
enum {
    RECORD_FRAMING = 36,
    HEADER_FRAMING = 10,
};

size_t record_size(const struct record *record)
{
    size_t size = RECORD_FRAMING + record->key.size + record->payload.size;
    array_foreach(header, record->headers, record->header_count)
        size += HEADER_FRAMING + header->name.size + header->value.size;
    return size;
}

const struct header *record_header(const struct record *record, const char *name)
{
    for (size_t i = record->header_count; i-- > 0;)
        if (slice_equal(record->headers[i].name, slice_of(name)))
            return &record->headers[i];
    return NULL;
}

struct record record_copy(struct arena *arena, const struct record *record)
{
    struct record copy = *record;
    copy.topic = arena_copy(arena, record->topic);
    copy.key = arena_copy(arena, record->key);
    copy.payload = arena_copy(arena, record->payload);
    copy.headers = arena_array(arena, struct header, record->header_count);
    for (size_t i = 0; i < record->header_count; i++)
        copy.headers[i] = (struct header){ arena_copy(arena, record->headers[i].name),
                                           arena_copy(arena, record->headers[i].value) };
    return copy;
}
