#include "config/unknown.h"

#include "base/text.h"
#include "config/options.h"

static bool starts_with_part(const char *name, struct slice part)
{
    return strncmp(name, part.data, part.size) == 0 && (name[part.size] == '.' || name[part.size] == '\0');
}

/* The keys that may stand directly in the section. */
static struct names keys_of(const struct binding *binding, const char *prefix)
{
    const struct option_table *table = binding->table;
    struct names keys = { .items = arena_array(binding->arena, const char *, table->count) };
    for (const struct config_option *option = table->options; option < table->options + table->count;
         option++) {
        if (strncmp(option->name, prefix, strlen(prefix)) != 0)
            continue;
        const char *key = option->name + strlen(prefix);
        keys.items[keys.count++] = arena_copy(binding->arena, (struct slice){ key, strcspn(key, ".") }).data;
    }
    return keys;
}

static const char *nesting_hint(struct arena *arena, struct names siblings, const struct node *key)
{
    struct slice first = { key->text, strcspn(key->text, ".") };
    const char *shown = node_key_shown(arena, key);
    array_foreach(sibling, siblings.items, siblings.count)
        if (key->text[first.size] == '.' && slice_equal(slice_of(*sibling), first))
            return arena_format(arena,
                                "a dot means nesting: write \"%s:\", and \"%s:\" indented on the next line",
                                *sibling, shown + first.size + 1);
    return NULL;
}

/* What other programs call our keys, where the spelling or the key's place would mislead. */
static const char *synonym_hint(struct arena *arena, struct names siblings, const char *key)
{
    static const struct {
        const char *theirs;
        const char *ours;
    } synonyms[] = {
        { "bootstrap.servers", "brokers" },
        { "bootstrap_servers", "brokers" },
        { "dlq", "dead_letter" },
        { "topic", "topics" },
    };
    array_foreach(synonym, synonyms, LENGTH(synonyms))
        if (strcmp(key, synonym->theirs) == 0 && names_include(siblings, synonym->ours))
            return arena_format(arena, "did you mean \"%s\"?", synonym->ours);
    return NULL;
}

static const char *place_hint_in(struct arena *arena, const struct option_table *table, const char *key)
{
    for (const struct config_option *option = table->options; option < table->options + table->count;
         option++)
        if (starts_with_part(option->name, slice_of(key)))
            return arena_format(arena, "\"%s\" belongs directly %s", key, table->place);
    for (const struct config_option *option = table->options; option < table->options + table->count;
         option++) {
        const char *dot = strrchr(option->name, '.');
        if (dot && strcmp(dot + 1, key) == 0)
            return arena_format(arena, "\"%s\" belongs under \"%.*s:\" %s", key, (int)(dot - option->name),
                                option->name, table->place);
    }
    return NULL;
}

static const char *place_hint(const struct binding *binding, const char *prefix, const char *key)
{
    const char *hint = place_hint_in(binding->arena, binding->table, key);
    for (const struct option_table *const *table = option_tables; !hint && *table; table++)
        hint = place_hint_in(binding->arena, *table, key);
    if (!hint && strcmp(prefix, "kafka.") == 0 && strchr(key, '.'))
        return "librdkafka's properties belong under \"properties:\"";
    return hint;
}

bool refuse_unknown_key(const struct binding *binding, const char *prefix, const struct node *key)
{
    struct error *err = binding->err;
    refuse_at(err, key->position, "unknown key \"%s%s\" %s", prefix, node_key_shown(binding->arena, key),
              binding->table->place);

    struct names siblings = keys_of(binding, prefix);
    const char *hint =
        synonym_hint(binding->arena, siblings, key->text) ?: nesting_hint(binding->arena, siblings, key);
    hint = hint ?: place_hint(binding, prefix, key->text);
    if (hint)
        return error_hint(err, "%s", hint);
    bool close;
    const char *nearest = text_nearest(key->text, siblings.items, siblings.count, &close);
    return error_hint(err, close ? "did you mean \"%s\"?" : "the nearest valid key is \"%s\"", nearest);
}
