#include "wal/window.h"

#include <utlist.h>
#include <xxhash.h>

void row_buffer_clear(struct row_buffer *buffer)
{
    if (buffer->memory)
        buffer->release(take(buffer->memory));
}

struct row *window_add(struct window *window, struct slices values, struct row_buffer *buffer,
                       struct slice origin)
{
    size_t head = sizeof(struct row) + values.count * sizeof(struct slice);
    size_t bytes = head + values.count;
    array_foreach(value, values.items, values.count)
        bytes += value->size;
    bool copies = bytes <= LARGE_VALUE;
    struct row *row = must(malloc(copies ? bytes : head));
    *row = (struct row){ .bytes = bytes, .count = values.count };
    if (!copies)
        row->buffer = (struct row_buffer){ take(buffer->memory), buffer->release };

    char *next = (char *)row + head;
    for (size_t i = 0; i < values.count; i++) {
        struct slice *value = &row->values[i];
        *value = values.items[i];
        if (value->data && copies) {
            value->data = memcpy(next, value->data, value->size);
            next += value->size + 1;
        }
        if (value->data)
            ((char *)value->data)[value->size] = '\0';
    }
    row->identity = XXH3_128bits(origin.data, origin.size).high64;

    DL_APPEND(window->first, row);
    window->count++;
    window->bytes += bytes;
    return row;
}

static void row_free(void *object)
{
    struct row *row = object;
    if (row->sharers-- > 0)
        return;
    row_buffer_clear(&row->buffer);
    free((char *)row->letter.data);
    free(row->reason);
    free(row);
}

void row_share(struct row *row, struct arena *arena)
{
    row->sharers++;
    arena_adopt(arena, row, row_free);
}

void window_remove(struct window *window, struct row *row)
{
    DL_DELETE(window->first, row);
    window->count--;
    window->bytes -= row->bytes;
    row_free(row);
}

void window_clear(struct window *window)
{
    while (window->first)
        window_remove(window, window->first);
}

struct row_ref row_ref_of(const struct row *row)
{
    const uint64_t words[] = { row->place.lsn, row->identity };
    struct row_ref ref = { 0 };
    memcpy(&ref, words, sizeof words);
    return ref;
}

lsn_t row_ref_lsn(struct slice ref)
{
    lsn_t lsn;
    memcpy(&lsn, ref.data, sizeof lsn);
    return lsn;
}
