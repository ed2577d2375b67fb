/* A connection string or a map, as libpq's keywords. No error here quotes a value, nor libpq, which does. */
#include <libpq-fe.h>
#include <strings.h>

#include "base/text.h"
#include "config/option.h"

#define URL_HINT                                                                                         \
    "in a URL, percent-encode any symbol or space in the password, or use a map: {host: ..., password: " \
    "...}"

DEFINE_SCOPED(PQconninfoOption, PQconninfoFree)

static const char *const aws_keywords[] = { "aws_iam", "aws_instance_role", "aws_region" };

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
    const char **names = arena_array(field->arena, const char *, count + LENGTH(aws_keywords));
    for (size_t i = 0; i < count; i++)
        names[i] = keywords[i].keyword;
    array_foreach(ours, aws_keywords, LENGTH(aws_keywords))
        names[count++] = *ours;
    const char *typed = entry->key->text;
    refuse_at(field->err, entry->key->position, "%s: libpq has no keyword \"%s\"", field->name,
              node_key_shown(field->arena, entry->key));
    return error_hint(field->err, "did you mean \"%s\"?",
                      strcmp(typed, "database") == 0 ? "dbname" : text_nearest(typed, names, count, NULL));
}

static bool add_aws_keyword(const struct field *field, const char *name, struct properties *properties)
{
    const char *value;
    if (!field_text(field, &value))
        return false;
    bool is_region = strcmp(name, "aws_region") == 0;
    if (!value || (!is_region && strcasecmp(value, "false") == 0))
        return true;
    if (is_region ? !is_aws_region(value) : strcasecmp(value, "true") != 0)
        return field_refuse(field, is_region ? "this is not a region such as eu-north-1"
                                             : "this takes true or false");
    properties->items[properties->count++] = (struct property){ name, value };
    return true;
}

struct aws_config postgres_aws(struct properties keywords)
{
    return (struct aws_config){ property_value(keywords, "aws_iam") != NULL,
                                property_value(keywords, "aws_region"),
                                property_value(keywords, "aws_instance_role") != NULL };
}

/* A token is signed for one user at one host. */
static bool check_aws(const struct field *field, struct properties keywords)
{
    struct aws_config aws = postgres_aws(keywords);
    const char *host = property_value(keywords, "host");
    if (!aws.iam)
        return !(aws.region || aws.instance_role) ||
               field_refuse(field, "aws_region and aws_instance_role need \"aws_iam: true\"");
    if (property_value(keywords, "password"))
        return field_refuse(field, "give either a password or aws_iam");
    return (host && !strchr(host, ',') && property_value(keywords, "user")) ||
           field_refuse(field, "aws_iam needs a user, and a single host");
}

static bool parse_map(const struct field *field, struct properties *properties)
{
    scoped(PQconninfoOption) keywords = must(PQconninfoParse("", NULL));
    properties->items = arena_array(field->arena, struct property, field->node->count);
    for (const struct node_entry *entry = field->node->entries; entry; entry = entry->next) {
        struct field inner = field_entry(field, entry);
        if (names_include((struct names){ (const char **)aws_keywords, .count = LENGTH(aws_keywords) },
                          entry->key->text)) {
            if (!add_aws_keyword(&inner, entry->key->text, properties))
                return false;
            continue;
        }
        const PQconninfoOption *keyword = find_keyword(keywords, entry->key->text);
        if (!keyword)
            return refuse_keyword(field, entry, keywords);
        const char *value;
        if (!field_text(&inner, &value))
            return false;
        bool is_password = keyword->dispchar[0] == '*';
        if (is_password)
            value = entry->value->text;
        if (value)
            properties->items[properties->count++] = (struct property){ entry->key->text, value };
    }
    return check_aws(field, *properties);
}

bool parse_postgres(const struct field *field, void *target)
{
    if (field->node->kind == NODE_NULL)
        return true;
    if (field->node->kind == NODE_SCALAR)
        return parse_string(field, target);
    return field_expect(field, NODE_MAP) && parse_map(field, target);
}
