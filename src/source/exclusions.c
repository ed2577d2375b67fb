#include "source/exclusions.h"

#include <xxhash.h>

static uint64_t hash_of(struct slice name, uint64_t seed)
{
    return XXH3_64bits_withSeed(name.data, name.size, seed) ?: 1;
}

struct route_print route_print_of(const struct record *record)
{
    uint64_t topic = record->topic.data ? hash_of(record->topic, 0) : 0;
    return (struct route_print){ topic, topic && record->key.data ? hash_of(record->key, topic) : 0 };
}

static struct hash_set set_for(struct arena *arena, size_t count)
{
    return (struct hash_set){ arena_array(arena, uint64_t, 2 * count), 2 * count };
}

/* Its own, or the free one that it would take. */
static uint64_t *slot_of(struct hash_set set, uint64_t hash)
{
    size_t at = hash % set.size;
    while (set.slots[at] && set.slots[at] != hash)
        at = (at + 1) % set.size;
    return &set.slots[at];
}

static void add(struct hash_set set, uint64_t hash)
{
    *slot_of(set, hash) = hash;
}

static bool has(struct hash_set set, uint64_t hash)
{
    return set.size > 0 && *slot_of(set, hash);
}

static bool has_row(struct hash_set set, const struct row_ref *ref)
{
    return set.size > 0 && has(set, hash_of(row_ref_bytes(ref), 0));
}

static struct hash_set set_of_rows(struct arena *arena, struct slices refs)
{
    struct hash_set set = set_for(arena, refs.count);
    array_foreach(ref, refs.items, refs.count)
        add(set, hash_of(*ref, 0));
    return set;
}

struct exclusions exclusions_of(struct arena *arena, const struct claim *claim)
{
    struct hash_set routes = set_for(arena, claim->topics.count + claim->keys.count);
    array_foreach(topic, claim->topics.items, claim->topics.count)
        add(routes, hash_of(*topic, 0));
    array_foreach(name, claim->keys.items, claim->keys.count) {
        size_t space = (size_t)((const char *)rawmemchr(name->data, ' ') - name->data);
        struct record record = { .topic = { name->data, space },
                                 .key = { name->data + space + 1, name->size - space - 1 } };
        add(routes, route_print_of(&record).key);
    }
    return (struct exclusions){ routes, set_of_rows(arena, claim->rows),
                                set_of_rows(arena, claim->trial_rows) };
}

bool exclusions_have(const struct exclusions *exclusions, struct row_ref ref, struct route_print route)
{
    return has_row(exclusions->rows, &ref) ||
           ((has(exclusions->routes, route.topic) || has(exclusions->routes, route.key)) &&
            !has_row(exclusions->trial_rows, &ref));
}
