/*
 * A json column can hold \u0000, which may be just why its row failed, but json_populate_record() refuses
 * that anywhere in its input. So in a row that has it, each json column travels as a string, and is parsed
 * afterwards.
 */
#include "source/json_rows.h"

#include <jansson.h>
#include <sys/param.h>

#define JSON_ROW_OWN "\"outboxd "
#define NUL_ESCAPE "\\u0000"
#define ROW_TEXT                                                                                           \
    "convert_from(\"outboxd bytes\", CASE WHEN position('" JSON_ROW_ENCODED "' IN \"outboxd bytes\") = 1 " \
    "THEN getdatabaseencoding() ELSE 'UTF8' END)"

enum {
    ESCAPE_SIZE = sizeof NUL_ESCAPE - 1,
};

struct json_rows {
    const struct table *table;
    const struct batch *batch;
    const struct slice *rows;
};

static bool is_json(const struct column *column)
{
    return column->type == TYPE_JSON || column->type == TYPE_JSONB;
}

const char *json_row_sql(const struct table *table, struct arena *arena)
{
    const char *nulls = "NULL";
    array_foreach(column, table->columns.items, table->columns.count)
        if (is_json(*column))
            nulls = arena_format(arena, "%s, CASE btrim(%s.%s::text, E' \\t\\r\\n') WHEN 'null' THEN %s END",
                                 nulls, table->alias, (*column)->sql, (*column)->literal);
    /* to_jsonb() would fail on a \u0000, which may be the very fault of this row. */
    return arena_format(arena,
                        "left(row_to_json(%s.*)::text, -1) || coalesce(',\"" JSON_ROW_NULLS "\":' || "
                        "to_json(nullif(array_remove(ARRAY[%s]::text[], NULL), '{}'))::text, '') || '}'",
                        table->alias, nulls);
}

/* The text up to the first colon, comma or closing bracket that is neither nested nor in a string. */
static struct slice next_item(const char *start, const char *end)
{
    const char *at = start;
    bool in_string = false;
    for (size_t depth = 0; at < end; at++) {
        if (in_string && *at == '\\' && at + 1 < end)
            at++;
        else if (*at == '"')
            in_string = !in_string;
        else if (!in_string && depth == 0 && strchr(":,}]", *at))
            break;
        else if (!in_string)
            depth = depth + (*at == '{' || *at == '[') - (*at == '}' || *at == ']');
    }
    return (struct slice){ start, (size_t)(at - start) };
}

/* `name` is a JSON string. */
static const struct column *column_named(const struct table *table, struct slice name)
{
    json_auto_t *parsed = json_loadb(name.data, name.size, JSON_DECODE_ANY, NULL);
    return json_is_string(parsed) ? table_column(table, json_string_value(parsed)) : NULL;
}

static bool names_json_column(const struct table *table, struct slice name)
{
    const struct column *column = column_named(table, name);
    return column && column->type == TYPE_JSON;
}

/* Given NULL, it looks for a member that is neither a column nor the relay's. */
static bool has_member(const struct table *table, struct slice row, const struct column *column)
{
    const char *end = row.data + row.size;
    const char *at = memchr(row.data, '{', row.size);
    for (struct slice item; at && at < end; at += 1 + item.size) {
        item = next_item(at + 1, end);
        const char *next = item.data + item.size;
        bool is_ours = !column && slice_starts_with(item, JSON_ROW_OWN);
        if (next < end && *next == ':' && !is_ours && column_named(table, item) == column)
            return true;
    }
    return false;
}

static bool is_sent_as_it_is(const struct mapping *mapping, const struct column *column)
{
    array_foreach(part, mapping->parts, mapping->part_count)
        if (part->column == column)
            return true;
    return false;
}

const struct column *json_row_lacks(const struct mapping *mapping, struct slice row)
{
    const struct table *table = mapping->table;
    bool may_be_renamed = has_member(table, row, NULL);
    array_foreach(column, table->columns.items, table->columns.count) {
        /* A message leaves out what is NULL. */
        bool matters = may_be_renamed ? mapping_may_use(mapping, *column)
                                      : !mapping->config->wal.messages && is_sent_as_it_is(mapping, *column);
        if (matters && !has_member(table, row, *column))
            return *column;
    }
    return NULL;
}

static void write_as_string(FILE *out, struct slice text)
{
    json_t *string = json_stringn_nocheck(text.data, text.size);
    json_dumpf(must(string), out, JSON_ENCODE_ANY);
    json_decref(string);
}

/* What is not valid JSON stays invalid, for PostgreSQL to say so. */
static struct slice quote_json_columns(const struct table *table, struct arena *arena, struct slice row)
{
    const char *end = row.data + row.size;
    const char *at = memchr(row.data, '{', row.size);
    if (!at || !memmem(row.data, row.size, NUL_ESCAPE, strlen(NUL_ESCAPE)))
        return row;

    struct writer writer;
    FILE *out = writer_open(&writer);
    fwrite(row.data, 1, (size_t)(at - row.data), out);
    for (struct slice item, before = { "", 0 }; at < end; at += 1 + item.size, before = item) {
        fputc(*at, out);
        item = next_item(at + 1, end);
        if (*at == ':' && names_json_column(table, before))
            write_as_string(out, item);
        else
            fwrite(item.data, 1, item.size, out);
    }
    arena_adopt(arena, writer_close(&writer), free);
    return (struct slice){ writer.text, writer.size };
}

/* The code of a \uXXXX at that place, or 0. */
static unsigned long escaped_code(const char *at, const char *end)
{
    if (end - at < ESCAPE_SIZE || !text_starts_with(at, "\\u"))
        return 0;
    return strtoul((char[]){ at[2], at[3], at[4], at[5], '\0' }, NULL, 16);
}

static struct slice restore_bytes(struct arena *arena, struct slice row)
{
    const char *end = row.data + row.size;
    if (!slice_starts_with(row, JSON_ROW_ENCODED))
        return row;
    char *bytes = arena_alloc(arena, row.size);
    char *next = bytes;
    for (const char *at = row.data; at < end;) {
        unsigned long code = escaped_code(at, end);
        if (code >= 0xdc80 && code <= 0xdcff) {
            *next++ = (char)code;
            at += ESCAPE_SIZE;
            continue;
        }
        /* The second half of a real pair stands for no byte. */
        bool opens_pair = code >= 0xd800 && code < 0xdc00;
        size_t size = MIN((size_t)(end - at), opens_pair ? ESCAPE_SIZE + 2 : *at == '\\' ? 2 : 1);
        next = mempcpy(next, at, size);
        at += size;
    }
    return (struct slice){ bytes, (size_t)(next - bytes) };
}

static void bind_rows(const struct supply *supply, struct arena *arena, struct selection events,
                      struct param *params)
{
    const struct json_rows *json = supply->context;
    struct slices chosen = { arena_array(arena, struct slice, events.count), events.count };
    for (size_t i = 0; i < events.count; i++)
        chosen.items[i] = quote_json_columns(
            json->table, arena, restore_bytes(arena, json->rows[events.events[i] - json->batch->events]));
    params[0] = param_bytea_array(arena, chosen);
}

/* The select list that undoes quote_json_columns(), and puts JSON's nulls back. */
static const char *unquoted_columns(const struct table *table, struct arena *arena)
{
    const char *list = "";
    array_foreach(column, table->columns.items, table->columns.count) {
        const char *value = (*column)->sql;
        if ((*column)->type == TYPE_JSON)
            value = arena_format(arena,
                                 "CASE WHEN strpos(" ROW_TEXT ", '" NUL_ESCAPE "') = 0 THEN %1$s "
                                 "ELSE nullif(btrim(%1$s #>> '{}', E' \\t\\r\\n'), 'null')::json END",
                                 value);
        if (is_json(*column))
            value = arena_format(arena,
                                 "coalesce(%s, CASE WHEN (" ROW_TEXT "::json -> '" JSON_ROW_NULLS
                                 "')::jsonb ? %s "
                                 "THEN 'null'::%s END)",
                                 value, (*column)->literal, (*column)->type == TYPE_JSON ? "json" : "jsonb");
        list = arena_format(arena, "%s%s%s AS %s", list, *list ? ", " : "", value, (*column)->sql);
    }
    return list;
}

struct supply json_rows_supply(const struct mapping *mapping, struct batch *batch, const struct slice *rows)
{
    const struct table *table = mapping->table;
    struct json_rows *json = arena_array(batch->arena, struct json_rows, 1);
    *json = (struct json_rows){ table, batch, rows };
    const char *sql = arena_format(
        batch->arena,
        "SELECT " POSITION
        ", found.* FROM unnest($2) WITH ORDINALITY AS \"outboxd json\" (\"outboxd bytes\", " POSITION
        "), LATERAL (SELECT %s FROM (SELECT %s FROM json_populate_record(NULL::%s, " ROW_TEXT
        "::json)) AS %s OFFSET 0) AS found",
        mapping->carried, unquoted_columns(table, batch->arena), table->sql, table->alias);
    return (struct supply){ sql, bind_rows, json };
}
