#include "config/map.h"

#include <search.h>

struct merger {
    struct arena *arena;
    struct node *map;
    struct node_entry **end;
    void *keys; /* a tsearch tree of nodes */
    struct error *err;
};

static int compare_keys(const void *a, const void *b)
{
    return strcmp(((const struct node *)a)->text, ((const struct node *)b)->text);
}

static void keep(void *key)
{
    (void)key;
}

static bool is_merge(const struct node_entry *entry)
{
    return strcmp(entry->key->text, "<<") == 0;
}

/* Gives the earlier key of that name if there is one, and then adds nothing. */
static const struct node *add(struct merger *merger, const struct node_entry *entry)
{
    const struct node *const *earlier = tfind(entry->key, &merger->keys, compare_keys);
    if (earlier)
        return *earlier;
    must(tsearch(entry->key, &merger->keys, compare_keys));
    if (!is_merge(entry)) {
        struct node_entry *copy = arena_array(merger->arena, struct node_entry, 1);
        *copy = (struct node_entry){ .key = entry->key, .value = entry->value };
        *merger->end = copy;
        merger->end = &copy->next;
        merger->map->count++;
    }
    return NULL;
}

static bool add_own(struct merger *merger, const struct node_entry *entries)
{
    for (const struct node_entry *entry = entries; entry; entry = entry->next) {
        const struct node *earlier = add(merger, entry);
        if (earlier) {
            refuse_at(merger->err, entry->key->position, "the key \"%s\" is repeated",
                      node_key_shown(merger->arena, entry->key));
            return error_hint(merger->err, "it is also on line %zu; keep one", earlier->position.line);
        }
    }
    return true;
}

static bool merge_map(struct merger *merger, const struct node *key, const struct node *from)
{
    if (from->kind != NODE_MAP) {
        refuse_at(merger->err, key->position, "<< merges maps, but got %s", node_kind_name(from));
        return error_hint(merger->err, "write <<: *name, or <<: [*first, *second]");
    }
    for (const struct node_entry *entry = from->entries; entry; entry = entry->next)
        add(merger, entry);
    return true;
}

static bool merge(struct merger *merger, const struct node_entry *entry)
{
    if (entry->value->kind != NODE_LIST)
        return merge_map(merger, entry->key, entry->value);
    for (const struct node_entry *item = entry->value->entries; item; item = item->next)
        if (!merge_map(merger, entry->key, item->value))
            return false;
    return true;
}

bool map_complete(struct arena *arena, struct node *map, struct error *err)
{
    const struct node_entry *written = take(map->entries);
    map->count = 0;
    struct merger merger = { .arena = arena, .map = map, .end = &map->entries, .err = err };
    bool ok = add_own(&merger, written);
    for (const struct node_entry *entry = written; ok && entry; entry = entry->next)
        ok = !is_merge(entry) || merge(&merger, entry);
    tdestroy(merger.keys, keep);
    return ok;
}
