#include "wal/bookmark.h"

#include <endian.h>

enum {
    WORD = sizeof(uint64_t),
    PLACE_BYTES = 3 * WORD,
    HEAD_BYTES = 2 * WORD + PLACE_BYTES, /* the binding, the count and the last place */
};

void bookmark_clear(struct bookmark *bookmark)
{
    free(bookmark->unsent);
    free(bookmark->baseline);
    *bookmark = (struct bookmark){ .is_proven = true };
}

static int compare_places(const void *a, const void *b)
{
    return place_compare(*(const struct place *)a, *(const struct place *)b);
}

bool bookmark_has_sent(struct bookmark *bookmark, struct place place)
{
    bookmark->seen = place;
    if (place_compare(place, bookmark->last) > 0)
        return false;
    const struct place *unsent =
        bookmark->count ? bsearch(&place, bookmark->unsent, bookmark->count, sizeof place, compare_places)
                        : NULL;
    return !unsent || unsent->stamp != place.stamp;
}

bool bookmark_arrive(struct bookmark *bookmark, struct place place, struct error *err)
{
    int order = place_compare(place, bookmark->last);
    if (bookmark->is_proven || order < 0)
        return true;
    bookmark->is_proven = order == 0 && place.stamp == bookmark->last.stamp;
    bookmark->is_refuted = !bookmark->is_proven;
    return bookmark->is_proven ||
           error_set(err, FAULT_OUTAGE, "the rows are not those that were read before, so all go again");
}

void bookmark_advance(struct bookmark *bookmark, const struct window *window)
{
    struct place *unsent = allocate(struct place, window->count + bookmark->count);
    size_t count = 0;
    for (const struct row *row = window->first; row; row = row->next)
        unsent[count++] = row->place;
    array_foreach(place, bookmark->unsent, bookmark->count)
        if (place_compare(*place, bookmark->seen) > 0)
            unsent[count++] = *place;
    free(bookmark->unsent);
    bookmark->unsent = unsent;
    bookmark->count = count;
    if (place_compare(bookmark->seen, bookmark->last) > 0)
        bookmark->last = bookmark->seen;
}

static char *put_word(char *at, uint64_t word)
{
    word = htobe64(word);
    return mempcpy(at, &word, sizeof word);
}

static char *put_place(char *at, struct place place)
{
    return put_word(put_word(put_word(at, place.lsn), place.stamp), place.change);
}

struct slice bookmark_encode(const struct bookmark *bookmark, uint64_t binding, struct arena *arena)
{
    const char *baseline = bookmark->baseline ?: "";
    size_t size = HEAD_BYTES + bookmark->count * PLACE_BYTES + strlen(baseline);
    char *bytes = arena_alloc(arena, size + 1);
    char *at = put_place(put_word(put_word(bytes, binding), bookmark->count), bookmark->last);
    array_foreach(place, bookmark->unsent, bookmark->count)
        at = put_place(at, *place);
    stpcpy(at, baseline);
    return (struct slice){ bytes, size };
}

static uint64_t take_word(const char **at)
{
    uint64_t word;
    memcpy(&word, *at, sizeof word);
    *at += sizeof word;
    return be64toh(word);
}

static struct place take_place(const char **at)
{
    struct place place;
    place.lsn = take_word(at);
    place.stamp = take_word(at);
    place.change = take_word(at);
    return place;
}

struct bookmark bookmark_decode(struct slice bytes, uint64_t binding)
{
    const struct bookmark empty = { .is_proven = true };
    const char *at = bytes.data;
    if (bytes.size < HEAD_BYTES || take_word(&at) != binding)
        return empty;
    uint64_t count = take_word(&at);
    if (count > (bytes.size - HEAD_BYTES) / PLACE_BYTES)
        return empty;

    struct bookmark bookmark = { take_place(&at), allocate(struct place, count), .count = count };
    array_foreach(place, bookmark.unsent, count)
        *place = take_place(&at);
    size_t left = (size_t)(bytes.data + bytes.size - at);
    bookmark.baseline = left ? must(strndup(at, left)) : NULL;
    bookmark.is_proven = bookmark.last.change == 0;
    return bookmark;
}
