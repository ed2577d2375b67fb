#include "config/bind.h"

#include <assert.h>
#include <strings.h>

#include "base/text.h"
#include "config/unknown.h"

static const struct config_option *find_option(const struct option_table *table, const char *name)
{
    for (const struct config_option *option = table->options; option < table->options + table->count;
         option++)
        if (strcmp(option->name, name) == 0)
            return option;
    return NULL;
}

static bool is_section(const struct option_table *table, const char *name)
{
    size_t length = strlen(name);
    for (const struct config_option *option = table->options; option < table->options + table->count;
         option++)
        if (strncmp(option->name, name, length) == 0 && option->name[length] == '.')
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
    struct field field = { binding->arena, option, option->name, absent ? &fallback : entry->value,
                           binding->err };
    return option->parse(&field, (char *)target + option->offset);
}

bool bind_map(struct arena *arena, const struct option_table *table, const struct node *map, void *target,
              struct error *err)
{
    if (map->kind != NODE_MAP) {
        refuse_at(err, map->position, "expected a map %s, but got %s", table->place, node_kind_name(map));
        return error_hint(err, "write each \"name: value\" on its own line, with a space after the colon");
    }
    struct binding binding = { arena, table, map, arena_array(arena, const struct node_entry *, table->count),
                               err };
    if (!collect(&binding, "", map))
        return false;
    for (const struct config_option *option = table->options; option < table->options + table->count;
         option++)
        if (!bind_option(&binding, option, target))
            return false;
    return !table->finish || table->finish(&binding, target);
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
    va_list arguments;
    va_start(arguments, format);
    scoped(char) message = text_vformat(format, arguments);
    va_end(arguments);
    const struct node_entry *entry = entry_of(binding, find_option(binding->table, name));
    return refuse_at(binding->err, (entry ? entry->value : binding->map)->position, "%s: %s", name, message);
}
