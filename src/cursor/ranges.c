#include "cursor/ranges.h"

#include "base/memory.h"

enum {
    WIDE = 1000,
};

void ranges_append(struct ranges *ranges, struct range range)
{
    if (ranges->count > 0 && ranges->items[ranges->count - 1].last == range.first - 1)
        ranges->items[ranges->count - 1].last = range.last;
    else
        *array_push(ranges->items, ranges->count) = range;
}

static int compare_with_range(const void *key, const void *item)
{
    int64_t id = *(const int64_t *)key;
    const struct range *range = item;
    return (id > range->last) - (id < range->first);
}

bool ranges_have(struct ranges ranges, int64_t id)
{
    return ranges.count > 0 &&
           bsearch(&id, ranges.items, ranges.count, sizeof *ranges.items, compare_with_range);
}

static void replace(struct ranges *ranges, struct ranges by)
{
    free(ranges->items);
    *ranges = by;
}

void ranges_remove(struct ranges *ranges, const int64_t *ids, size_t count)
{
    if (count == 0)
        return;
    struct ranges left = { 0 };
    size_t at = 0;
    array_foreach(range, ranges->items, ranges->count) {
        int64_t done = range->first - 1;
        for (; at < count && ids[at] <= range->last; at++) {
            if (ids[at] > done + 1)
                ranges_append(&left, (struct range){ done + 1, ids[at] - 1 });
            done = ids[at] > done ? ids[at] : done;
        }
        if (done < range->last)
            ranges_append(&left, (struct range){ done + 1, range->last });
    }
    replace(ranges, left);
}

void ranges_trim(struct ranges *ranges, size_t most)
{
    if (ranges->count <= most)
        return;
    struct ranges left = { 0 };
    size_t surplus = ranges->count - most;
    array_foreach(range, ranges->items, ranges->count) {
        bool is_spared = (uint64_t)range->last - (uint64_t)range->first >= WIDE && left.count < most / 2;
        if (surplus == 0 || is_spared)
            ranges_append(&left, *range);
        else
            surplus--;
    }
    replace(ranges, left);
}

void ranges_clear(struct ranges *ranges)
{
    replace(ranges, (struct ranges){ 0 });
}
