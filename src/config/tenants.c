#include "config/tenants.h"

#include <ctype.h>
#include <fnmatch.h>

#include "base/text.h"
#include "config/sql.h"

/* One name, up to a dot that is not quoted. As a pattern only `*` is special in it. */
static const char *read_name(struct arena *arena, const char **rest, bool is_pattern, bool lowers)
{
    char *name = arena_alloc(arena, 2 * strlen(*rest) + 1);
    char *end = name;
    bool is_quoted = false;
    const char *c = *rest;
    for (; *c && (is_quoted || *c != '.'); c++) {
        if (*c == '"' && !(is_quoted && c[1] == '"')) {
            is_quoted = !is_quoted;
            continue;
        }
        c += *c == '"';
        if (is_pattern && strchr("\\?[", *c))
            *end++ = '\\';
        *end++ = (char)(lowers && !is_quoted ? tolower((unsigned char)*c) : *c);
    }
    *rest = c;
    return *name && !is_quoted ? name : NULL;
}

static bool split(struct arena *arena, const char *text, bool is_pattern, bool lowers, const char **schema,
                  const char **table)
{
    *schema = read_name(arena, &text, is_pattern, lowers);
    if (!*schema || *text++ != '.')
        return false;
    *table = read_name(arena, &text, is_pattern, lowers);
    return *table && !*text;
}

bool table_name_split(struct arena *arena, const char *text, const char **schema, const char **table)
{
    return split(arena, text, false, false, schema, table);
}

bool outbox_matches(const struct outbox_config *outbox, const char *schema, const char *table)
{
    scoped_struct(arena) arena = arena_new();
    const char *schemas;
    const char *tables;
    array_foreach(pattern, outbox->tables.items, outbox->tables.count)
        for (int lowers = 0; lowers < 2; lowers++)
            if (split(arena, *pattern, true, lowers, &schemas, &tables) && fnmatch(schemas, schema, 0) == 0 &&
                (!table || fnmatch(tables, table, 0) == 0))
                return true;
    return false;
}

static void read_tenant_name(struct arena *arena, const char *name, const char **schema, const char **table)
{
    if (table_name_split(arena, name, schema, table))
        return;
    *schema = read_name(arena, &name, false, false) ?: "";
    *table = *name ? "" : NULL;
}

bool outbox_is_narrowed_to(const struct outbox_config *outbox, const char *schema, const char *table)
{
    if (!outbox->only_tenant || strcmp(outbox->only_tenant, schema) == 0)
        return true;
    scoped_struct(arena) arena = arena_new();
    const char *wanted_schema;
    const char *wanted_table;
    read_tenant_name(arena, outbox->only_tenant, &wanted_schema, &wanted_table);
    return strcmp(wanted_schema, schema) == 0 && (!wanted_table || strcmp(wanted_table, table) == 0);
}

bool outbox_may_have_tenant(const struct outbox_config *outbox, const char *name)
{
    scoped_struct(arena) arena = arena_new();
    const char *schema;
    const char *table;
    read_tenant_name(arena, name, &schema, &table);
    return outbox_matches(outbox, schema, table);
}

static const char *as_literal(struct arena *arena, const char *text)
{
    char *literal = arena_alloc(arena, 2 * strlen(text) + sizeof "(''::text)");
    char *end = stpcpy(literal, "('");
    for (; *text; text++)
        end = *text == '\'' ? stpcpy(end, "''") : mempcpy(end, text, 1);
    stpcpy(end, "'::text)");
    return literal;
}

/* In one pass, since a name may hold either word. */
static const char *replace_words(struct arena *arena, const char *text, struct tenant tenant, bool is_sql)
{
    const char *done = "";
    for (;;) {
        const char *schema = is_sql ? sql_find_word(text, SCHEMA_WORD) : strstr(text, SCHEMA_WORD);
        const char *table = is_sql ? sql_find_word(text, TABLE_WORD) : strstr(text, TABLE_WORD);
        if (!schema && !table)
            return *done ? arena_format(arena, "%s%s", done, text) : text;
        bool is_schema = schema && (!table || schema < table);
        const char *word = is_schema ? schema : table;
        const char *name = is_schema ? tenant.schema : tenant.table;
        done = arena_format(arena, "%s%.*s%s", done, (int)(word - text), text,
                            is_sql ? as_literal(arena, name) : name);
        text = word + strlen(is_schema ? SCHEMA_WORD : TABLE_WORD);
    }
}

/* With $schema and $table replaced, in text that is not SQL. */
static const char *tenant_text(struct arena *arena, const char *text, struct tenant tenant)
{
    return text ? replace_words(arena, text, tenant, false) : NULL;
}

static void fill_value(struct arena *arena, struct value *value, struct tenant tenant)
{
    const char *text = value->setting.text;
    if (!text)
        return;
    value->constant |= strcmp(text, SCHEMA_WORD) == 0 || strcmp(text, TABLE_WORD) == 0;
    value->setting.text = replace_words(arena, text, tenant, !value->constant);
}

struct outbox_config *tenant_config(struct arena *arena, const struct outbox_config *outbox,
                                    struct tenant tenant)
{
    struct outbox_config *own = arena_array(arena, struct outbox_config, 1);
    *own = *outbox;
    own->tenant = tenant;
    own->table.text = tenant.label;
    own->topic.text = tenant_text(arena, own->topic.text, tenant);
    own->topic_prefix = tenant_text(arena, own->topic_prefix, tenant);
    /* With a schema's name in it, a fixed topic may spell a column's and still not mean it. */
    if (own->topic.text != outbox->topic.text) {
        own->topic_from = (struct value){ outbox->topic, .constant = true };
        own->topic.text = NULL;
    }

    struct setting *const statements[] = { &own->pending, &own->sent, &own->dead };
    array_foreach(sql, statements, LENGTH(statements))
        (*sql)->text = (*sql)->text ? replace_words(arena, (*sql)->text, tenant, true) : NULL;
    struct value *const values[] = { &own->topic_from,
                                     &own->key,
                                     &own->payload,
                                     &own->event_id,
                                     &own->headers_from,
                                     &own->timestamp,
                                     &own->partition,
                                     &own->subject,
                                     &own->schema_version,
                                     &own->message,
                                     &own->cloudevents.type,
                                     &own->cloudevents.source,
                                     &own->cloudevents.content_type };
    array_foreach(value, values, LENGTH(values))
        fill_value(arena, *value, tenant);
    own->headers.items = arena_array(arena, struct header_value, own->headers.count);
    for (size_t i = 0; i < own->headers.count; i++) {
        own->headers.items[i] = outbox->headers.items[i];
        fill_value(arena, &own->headers.items[i].value, tenant);
    }
    return own;
}
