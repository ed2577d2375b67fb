#include "inspect/patterns.h"

#include <ctype.h>

#include "source/discovery.h"

enum {
    FEWEST = 3,
};

static bool has_same_columns(const struct table *a, const struct table *b)
{
    bool is_same = a->columns.count == b->columns.count;
    for (size_t i = 0; is_same && i < a->columns.count; i++) {
        const struct column *other = table_column(b, a->columns.items[i]->name);
        is_same = other && strcmp(other->name, a->columns.items[i]->name) == 0 &&
                  (other->type == a->columns.items[i]->type || other->type >= FIRST_USER_TYPE);
    }
    return is_same;
}

/* What they all start with, less a number's first digits, and then a star; or the name that they all are. */
static const char *common_pattern(struct arena *arena, struct names names)
{
    size_t length = strlen(*names.items) + 1;
    array_foreach(name, names.items, names.count) {
        size_t same = 0;
        while (same < length && (*name)[same] == (*names.items)[same])
            same++;
        length = same;
    }
    const char *first = *names.items;
    bool is_whole = length > strlen(first);
    /* New tenants share the prefix only up to its last separator. */
    size_t stem = length;
    while (!is_whole && stem > 0 && !strchr("_-", first[stem - 1]))
        stem--;
    while (!is_whole && stem == 0 && length > 0 && !islower((unsigned char)first[length - 1]))
        length--;
    const char *pattern = is_whole ? first : arena_format(arena, "%.*s*", (int)(stem ?: length), first);
    return strpbrk(pattern, ".\"") ? "*" : pattern;
}

/* One that was not looked at, as the candidates are limited, is taken to be alike. */
static bool matches_another(struct pg *pg, struct arena *arena, struct names patterns,
                            struct candidates tables, const bool *is_alike)
{
    struct found_tenants found;
    if (!tenants_discover(pg, arena, &(struct outbox_config){ .tables = patterns }, &found,
                          &(struct error){ 0 }))
        return true;
    array_foreach(each, found.items, found.count)
        for (size_t i = 0; i < tables.count; i++)
            if (!is_alike[i] && strcmp(tables.items[i].table->sql, each->tenant.label) == 0)
                return true;
    return false;
}

struct names patterns_for(struct pg *pg, struct arena *arena, struct candidates tables, size_t first,
                          bool *is_covered)
{
    struct names labels = { .items = arena_array(arena, const char *, tables.count) };
    struct names schemas = { .items = arena_array(arena, const char *, tables.count) };
    struct names names = { .items = arena_array(arena, const char *, tables.count) };
    bool *is_alike = arena_array(arena, bool, tables.count);
    for (size_t i = first; i < tables.count; i++) {
        const struct table *table = tables.items[i].table;
        is_alike[i] =
            !is_covered[i] && has_same_columns(tables.items[first].table, table) &&
            table_name_split(arena, table->sql, &schemas.items[labels.count], &names.items[labels.count]);
        if (is_alike[i])
            labels.items[labels.count++] = table->sql;
    }
    if (labels.count < FEWEST)
        return (struct names){ 0 };
    schemas.count = names.count = labels.count;
    struct names pattern = { .items = arena_array(arena, const char *, 1), .count = 1 };
    const char *schema = common_pattern(arena, schemas);
    const char *name = common_pattern(arena, names);
    /* Tables whose names have nothing in common are several outboxes. */
    if (strcmp(name, "*") == 0)
        return (struct names){ 0 };
    *pattern.items = arena_format(arena, "%s.%s", schema, name);
    for (size_t i = first; i < tables.count; i++)
        is_covered[i] |= is_alike[i];
    return matches_another(pg, arena, pattern, tables, is_alike) ? labels : pattern;
}
