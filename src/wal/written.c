#include "wal/written.h"

#include <ctype.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "source/json_rows.h"
#include "wal/encoding.h"

static const char are_json_sql[] =
    "SELECT coalesce(typoutput IN ('json_out'::regproc, 'jsonb_out'::regproc), false) "
    "FROM unnest(string_to_array($1, ' ')::oid[]) WITH ORDINALITY AS written (type, n) "
    "LEFT JOIN pg_type ON pg_type.oid = type ORDER BY n";

struct output {
    char *text; /* NULL to measure only */
    size_t size;
    const char *encoding; /* to name, if the bytes past ASCII are to be escaped */
    bool consumes;
};

static void put(struct output *out, const char *text)
{
    if (out->text)
        stpcpy(out->text + out->size, text);
    out->size += strlen(text);
}

static void put_byte(struct output *out, unsigned char byte, bool in_string)
{
    bool is_foreign = out->encoding && !isascii(byte);
    if (is_foreign || (in_string && byte < ' ')) {
        char hex[3];
        text_hex(hex, (struct slice){ (const char *)&byte, 1 });
        put(out, is_foreign ? JSON_ROW_BYTE : "\\u00");
        put(out, hex);
        return;
    }
    if (in_string && (byte == '"' || byte == '\\'))
        put(out, "\\");
    if (out->text)
        out->text[out->size] = (char)byte;
    out->size++;
}

/* Gives the whole pages among the bytes back to the system. */
static void discard(struct slice bytes)
{
    size_t page = (size_t)getpagesize();
    size_t skipped = -(uintptr_t)bytes.data % page;
    if (bytes.size > skipped)
        madvise((char *)bytes.data + skipped, (bytes.size - skipped) / page * page, MADV_DONTNEED);
}

static void put_value(struct output *out, struct slice value, bool as_string)
{
    put(out, !value.data ? "null" : as_string ? "\"" : "");
    for (size_t at = 0; at < value.size; at += LARGE_VALUE) {
        struct slice piece = { value.data + at, MIN(value.size - at, LARGE_VALUE) };
        array_foreach(byte, piece.data, piece.size)
            put_byte(out, (unsigned char)*byte, as_string);
        if (out->text && out->consumes && value.size > LARGE_VALUE)
            discard(piece);
    }
    put(out, value.data && as_string ? "\"" : "");
}

/* No other JSON value starts with an n. */
static bool is_json_null(struct slice json)
{
    array_foreach(c, json.data, json.size)
        if (!isspace((unsigned char)*c))
            return *c == 'n';
    return false;
}

static void put_row(struct output *out, const struct row *row, const PGresult *are_json)
{
    put(out, out->encoding ? JSON_ROW_ENCODED : "{");
    if (out->encoding)
        put_value(out, slice_of(out->encoding), true);
    for (size_t i = 0; i < row->count; i++) {
        put(out, i > 0 || out->encoding ? "," : "");
        put_value(out, slice_of(row->layout->columns[i].logged_name), true);
        put(out, ":");
        put_value(out, row->values[i], !result_bool(are_json, (int)i, 0));
    }
    bool has_nulls = false;
    for (size_t i = 0; i < row->count; i++)
        if (result_bool(are_json, (int)i, 0) && is_json_null(row->values[i])) {
            put(out, has_nulls ? "," : ",\"" JSON_ROW_NULLS "\":[");
            put_value(out, slice_of(row->layout->columns[i].logged_name), true);
            has_nulls = true;
        }
    put(out, has_nulls ? "]}" : "}");
}

/* The caller frees the output's text. */
static bool compose(struct pg *pg, const struct row *row, struct output *out, struct error *err)
{
    struct writer writer;
    FILE *list = writer_open(&writer);
    array_foreach(column, row->layout->columns, row->layout->count)
        fprintf(list, column == row->layout->columns ? "%u" : " %u", column->type);
    scoped(char) types = writer_close(&writer);
    scoped(PGresult) are_json = pg_query(pg, are_json_sql, PARAMS(param_text(types)), err);
    if (!are_json)
        return false;

    put_row(out, row, are_json);
    out->text = malloc(out->size + 1);
    if (!out->text)
        return error_set(err, FAULT_OUTAGE, "out of memory for a dead letter of %zu bytes", out->size);
    out->size = 0;
    put_row(out, row, are_json);
    return true;
}

static struct slice compose_in(struct pg *pg, struct arena *arena, const struct row *row, struct output out,
                               struct error *err)
{
    if (!compose(pg, row, &out, err))
        return (struct slice){ 0 };
    arena_adopt(arena, out.text, free);
    return (struct slice){ out.text, out.size };
}

struct slice written_json(struct pg *pg, struct arena *arena, const struct row *row, struct error *err)
{
    struct slice json = compose_in(pg, arena, row, (struct output){ 0 }, err);
    if (!json.data)
        return json;
    json = encoding_to_utf8(pg, arena, json, err);
    return json.data || err->kind != FAULT_ROW
               ? json
               : compose_in(pg, arena, row, (struct output){ .encoding = encoding_name(pg) }, err);
}

bool written_replace_values(struct pg *pg, struct row *row, const char *reason, struct error *err)
{
    struct output out = { .consumes = true };
    for (size_t i = 0; i < row->count; i++)
        if (!encoding_is_utf8(pg, row->values[i]) ||
            !encoding_is_utf8(pg, slice_of(row->layout->columns[i].logged_name)))
            out.encoding = encoding_name(pg);
    if (!compose(pg, row, &out, err))
        return false;
    row->letter = (struct slice){ out.text, out.size };
    row->reason = must(strdup(reason));
    return true;
}
