/* A connection string or a map, as libpq's keywords. No error here quotes a value, nor libpq, which does. */
#include <libpq-fe.h>

#include "base/text.h"
#include "config/option.h"

#define URL_HINT                                                                                         \
    "in a URL, percent-encode any symbol or space in the password, or use a map: {host: ..., password: " \
    "...}"

DEFINE_SCOPED(PQconninfoOption, PQconninfoFree)

static size_t count_keywords(const PQconninfoOption *keywords)
{
    size_t count = 0;
    while (keywords[count].keyword)
        count++;
    return count;
}

/* An unescaped password spills into the host or the port, which connection errors would then show. */
static bool is_plausible(const PQconninfoOption *option)
{
    const char *value = option->val;
    if (strcmp(option->keyword, "port") == 0)
        return value[strspn(value, "0123456789, ")] == '\0';
    if (strcmp(option->keyword, "host") == 0)
        return value[0] == '/' || value[0] == '@' || !strchr(value, '@');
    return true;
}

static bool parse_string(const struct field *field, struct properties *properties)
{
    struct arena *arena = field->arena;
    scoped(PQconninfoOption) parsed = PQconninfoParse(trimmed(arena, slice_of(field->node->text)), NULL);
    if (!parsed) {
        field_refuse(field, "libpq cannot read this connection string");
        return error_hint(field->err,
                          "write postgresql://user@host/database or \"host=... dbname=...\"; " URL_HINT);
    }
    properties->items = arena_array(arena, struct property, count_keywords(parsed));
    for (const PQconninfoOption *option = parsed; option->keyword; option++) {
        if (!option->val)
            continue;
        if (!is_plausible(option)) {
            field_refuse(field, "the %s in this connection string is not valid", option->keyword);
            return error_hint(field->err, URL_HINT);
        }
        properties->items[properties->count++] = (struct property){
            arena_copy(arena, slice_of(option->keyword)).data,
            arena_copy(arena, slice_of(option->val)).data,
        };
    }
    return true;
}

static const PQconninfoOption *find_keyword(const PQconninfoOption *keywords, const char *name)
{
    for (; keywords->keyword; keywords++)
        if (strcmp(keywords->keyword, name) == 0)
            return keywords;
    return NULL;
}

static bool refuse_keyword(const struct field *field, const struct node_entry *entry,
                           const PQconninfoOption *keywords)
{
    if (entry->value->kind == NODE_NULL)
        return field_refuse_stray_key(field, entry);
    size_t count = count_keywords(keywords);
    const char **names = arena_array(field->arena, const char *, count);
    for (size_t i = 0; i < count; i++)
        names[i] = keywords[i].keyword;
    const char *typed = entry->key->text;
    refuse_at(field->err, entry->key->position, "%s: libpq has no keyword \"%s\"", field->name,
              node_key_shown(field->arena, entry->key));
    return error_hint(field->err, "did you mean \"%s\"?",
                      strcmp(typed, "database") == 0 ? "dbname" : text_nearest(typed, names, count, NULL));
}

static bool parse_map(const struct field *field, struct properties *properties)
{
    scoped(PQconninfoOption) keywords = must(PQconninfoParse("", NULL));
    properties->items = arena_array(field->arena, struct property, field->node->count);
    for (const struct node_entry *entry = field->node->entries; entry; entry = entry->next) {
        const PQconninfoOption *keyword = find_keyword(keywords, entry->key->text);
        if (!keyword)
            return refuse_keyword(field, entry, keywords);
        struct field inner = field_entry(field, entry);
        const char *value;
        if (!field_text(&inner, &value))
            return false;
        bool is_password = keyword->dispchar[0] == '*';
        if (is_password)
            value = entry->value->text;
        if (value)
            properties->items[properties->count++] = (struct property){ entry->key->text, value };
    }
    return true;
}

bool parse_postgres(const struct field *field, void *target)
{
    if (field->node->kind == NODE_NULL)
        return true;
    if (field->node->kind == NODE_SCALAR)
        return parse_string(field, target);
    return field_expect(field, NODE_MAP) && parse_map(field, target);
}
