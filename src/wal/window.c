#include "wal/window.h"

#include <utlist.h>
#include <xxhash.h>

struct row *window_add(struct window *window, const struct slice *values, size_t count, struct slice origin)
{
    size_t bytes = sizeof(struct row) + count * (sizeof *values + 1);
    array_foreach(value, values, count)
        bytes += value->size;
    struct row *row = must(malloc(bytes));
    *row = (struct row){ .bytes = bytes, .count = count };

    char *next = (char *)&row->values[count];
    for (size_t i = 0; i < count; i++) {
        row->values[i] = (struct slice){ values[i].data ? next : NULL, values[i].size };
        if (values[i].data)
            next = mempcpy(next, values[i].data, values[i].size);
        *next++ = '\0';
    }
    XXH128_canonical_t hash;
    XXH128_canonicalFromHash(&hash, XXH3_128bits(origin.data, origin.size));
    memcpy(row->identity.bytes, hash.digest, sizeof row->identity.bytes);

    DL_APPEND(window->first, row);
    window->count++;
    window->bytes += bytes;
    return row;
}

static void row_free(void *row)
{
    free(((struct row *)row)->route);
    free(row);
}

void window_remove(struct window *window, struct row *row, struct arena *heir)
{
    DL_DELETE(window->first, row);
    window->count--;
    window->bytes -= row->bytes;
    arena_adopt(heir, row, row_free);
}

void window_clear(struct window *window)
{
    scoped_struct(arena) heir = arena_new();
    while (window->first)
        window_remove(window, window->first, heir);
}

struct row_ref row_ref_of(const struct row *row)
{
    struct row_ref ref;
    memcpy(ref.bytes, &row->lsn, sizeof row->lsn);
    memcpy(ref.bytes + sizeof row->lsn, row->identity.bytes, sizeof ref.bytes - sizeof row->lsn);
    return ref;
}

lsn_t row_ref_lsn(struct slice ref)
{
    lsn_t lsn;
    memcpy(&lsn, ref.data, sizeof lsn);
    return lsn;
}

void row_remember_route(struct row *row, const struct record *record)
{
    free(take(row->route));
    if (!record->topic.data)
        return;
    row->topic_size = record->topic.size;
    row->route_size = record->topic.size + (record->key.data ? 1 + record->key.size : 0);
    row->route = must(malloc(row->route_size + 1));
    char *space = mempcpy(row->route, record->topic.data, record->topic.size);
    *space = ' ';
    if (record->key.data)
        memcpy(space + 1, record->key.data, record->key.size);
}
