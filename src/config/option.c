#include "config/option.h"

#include <assert.h>
#include <strings.h>
#include <sys/param.h>

#include "base/text.h"

enum {
    MAX_VALUE_SHOWN = 60,
};

struct field field_entry(const struct field *field, const struct node_entry *entry)
{
    struct field inner = *field;
    inner.node = entry->value;
    if (entry->key)
        inner.name =
            arena_format(field->arena, "%s.%s", field->name, node_key_shown(field->arena, entry->key));
    return inner;
}

const char *field_where(const struct field *field)
{
    struct position at = field->node->position;
    return arena_format(field->arena, "%s:%zu:%zu: %s", at.path, at.line, at.column, field->name);
}

bool field_refuse(const struct field *field, const char *format, ...)
{
    scoped(char) message = text_of_arguments(format);
    return refuse_at(field->err, field->node->position, "%s: %s", field->name, message);
}

bool field_expect(const struct field *field, enum node_kind kind)
{
    if (field->node->kind == kind || field->node->kind == NODE_NULL)
        return true;
    field_refuse(field, "expected %s, but got %s", node_kind_name(&(struct node){ .kind = kind }),
                 node_kind_name(field->node));
    if (kind == NODE_LIST)
        return error_hint(field->err, "start each item with \"- \"");
    if (kind == NODE_MAP)
        return error_hint(field->err,
                          "write each \"name: value\" on its own line, with a space after the colon");
    return error_hint(field->err,
                      "if it is one value that starts with a bracket or holds \": \", put it in quotes");
}

bool field_text(const struct field *field, const char **text)
{
    if (!field_expect(field, NODE_SCALAR))
        return false;
    *text = node_is_empty(field->node) ? NULL : trimmed(field->arena, slice_of(field->node->text));
    return true;
}

const char *field_shown(const struct field *field)
{
    if (field->node->substituted)
        return "the substituted value";
    const char *text = trimmed(field->arena, slice_of(field->node->text));
    size_t length = MIN(strcspn(text, ":="), MAX_VALUE_SHOWN);
    scoped(char) shown = text_printable((struct slice){ text, length });
    return arena_format(field->arena, "\"%s%s\"", shown, text[length] ? "..." : "");
}

bool field_refuse_stray_key(const struct field *field, const struct node_entry *entry)
{
    refuse_at(field->err, entry->key->position, "%s: this is no known name, and has no value", field->name);
    return error_hint(field->err, "write \"name: value\"; inside {...}, put a value with a comma in quotes");
}

bool option_is_in(const struct config_option *option, const char *section)
{
    return text_starts_with(option->name, section) && option->name[strlen(section)] == '.';
}

/* The keys that may stand directly in the section. */
static struct names keys_of(const struct binding *binding, const char *prefix)
{
    const struct option_table *table = binding->table;
    struct names keys = { .items = arena_array(binding->arena, const char *, table->count) };
    array_foreach(option, table->options, table->count) {
        if (!text_starts_with(option->name, prefix))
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
    array_foreach(option, table->options, table->count)
        if (strcmp(option->name, key) == 0 || option_is_in(option, key))
            return arena_format(arena, "\"%s\" belongs directly %s", key, table->place);
    array_foreach(option, table->options, table->count) {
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

/* `prefix` is the section that the key is in, such as "retry.", or "". */
static bool refuse_unknown_key(const struct binding *binding, const char *prefix, const struct node *key)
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

static const struct config_option *find_option(const struct option_table *table, const char *name)
{
    array_foreach(option, table->options, table->count)
        if (strcmp(option->name, name) == 0)
            return option;
    return NULL;
}

static bool is_section(const struct option_table *table, const char *name)
{
    array_foreach(option, table->options, table->count)
        if (option_is_in(option, name))
            return true;
    return false;
}

static bool collect(struct binding *binding, const char *prefix, const struct node *map);

static bool collect_section(struct binding *binding, const char *name, const struct node *node)
{
    struct field section = { .arena = binding->arena, .name = name, .node = node, .err = binding->err };
    if (node_is_empty(node))
        return true;
    return field_expect(&section, NODE_MAP) &&
           collect(binding, arena_format(binding->arena, "%s.", name), node);
}

/* Where the default is given as "off", people write that, and do not mean a name. */
static bool is_turned_off(const struct config_option *option, const struct node *value)
{
    return strcmp(option->implied ?: "", "off") == 0 && value->kind == NODE_SCALAR &&
           (strcasecmp(value->text, "off") == 0 || strcasecmp(value->text, "false") == 0);
}

static bool collect_entry(struct binding *binding, const char *prefix, const struct node_entry *entry)
{
    const struct option_table *table = binding->table;
    const char *name = arena_format(binding->arena, "%s%s", prefix, entry->key->text);
    const struct config_option *option = find_option(table, name);
    if (strchr(entry->key->text, '.') || !(option || is_section(table, name)))
        return refuse_unknown_key(binding, prefix, entry->key);
    if (!option)
        return collect_section(binding, name, entry->value);
    if (!is_turned_off(option, entry->value))
        binding->given[option - table->options] = entry;
    return true;
}

/* Every key is looked at before any value, since a misspelt key explains a missing one. */
static bool collect(struct binding *binding, const char *prefix, const struct node *map)
{
    for (const struct node_entry *entry = map->entries; entry; entry = entry->next)
        if (!collect_entry(binding, prefix, entry))
            return false;
    return true;
}

static const struct node_entry *entry_of(const struct binding *binding, const struct config_option *option)
{
    assert(option);
    return binding->given[option - binding->table->options];
}

static bool bind_option(const struct binding *binding, const struct config_option *option, void *target)
{
    const struct node_entry *entry = entry_of(binding, option);
    bool absent = !entry || node_is_empty(entry->value);
    if (option->required && !binding_require(binding, option->name))
        return false;
    struct node fallback = {
        .kind = option->fallback ? NODE_SCALAR : NODE_NULL,
        .position = binding->map->position,
        .text = option->fallback,
    };
    struct field field = { binding->arena, option,
                           option->name,   absent ? &fallback : entry->value,
                           binding->err,   binding->table->place };
    return option->parse(&field, (char *)target + option->offset);
}

static bool bind_options(struct binding binding, const char *prefix, void *target)
{
    const struct option_table *table = binding.table;
    binding.given = arena_array(binding.arena, const struct node_entry *, table->count);
    if (!collect(&binding, prefix, binding.map))
        return false;
    array_foreach(option, table->options, table->count)
        if (!bind_option(&binding, option, target))
            return false;
    return table->finish(&binding, target);
}

bool bind_section(const struct field *field, const struct option_table *table, void *target)
{
    struct option_table placed = *table;
    placed.place = field->place;
    return field_expect(field, NODE_MAP) &&
           bind_options((struct binding){ field->arena, &placed, field->node, .err = field->err },
                        arena_format(field->arena, "%s.", field->name), target);
}

bool bind_map(struct arena *arena, const struct option_table *table, const struct node *map, void *target,
              struct error *err)
{
    if (map->kind != NODE_MAP) {
        refuse_at(err, map->position, "expected a map %s, but got %s", table->place, node_kind_name(map));
        return error_hint(err, "write each \"name: value\" on its own line, with a space after the colon");
    }
    return bind_options((struct binding){ arena, table, map, .err = err }, "", target);
}

bool binding_has(const struct binding *binding, const char *name)
{
    const struct node_entry *entry = entry_of(binding, find_option(binding->table, name));
    return entry && !node_is_empty(entry->value);
}

bool binding_require(const struct binding *binding, const char *name)
{
    if (binding_has(binding, name))
        return true;
    const struct config_option *option = find_option(binding->table, name);
    const struct node_entry *entry = entry_of(binding, option);
    refuse_at(binding->err, entry ? entry->key->position : binding->map->position, "%s is required%s", name,
              entry ? ", but is empty" : "");
    return error_hint(binding->err, "%s", option->help);
}

bool binding_refuse(const struct binding *binding, const char *name, const char *format, ...)
{
    scoped(char) message = text_of_arguments(format);
    const struct node_entry *entry = entry_of(binding, find_option(binding->table, name));
    return refuse_at(binding->err, (entry ? entry->value : binding->map)->position, "%s: %s", name, message);
}
