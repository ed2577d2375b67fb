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

struct pen {
    char *text; /* NULL to measure only */
    size_t size;
    const char *encoding; /* to name, if the bytes past ASCII are to be escaped */
    bool consumes;
};

static void put(struct pen *pen, const char *text)
{
    if (pen->text)
        stpcpy(pen->text + pen->size, text);
    pen->size += strlen(text);
}

static void put_byte(struct pen *pen, unsigned char byte, bool in_string)
{
    bool is_foreign = pen->encoding && !isascii(byte);
    if (is_foreign || (in_string && byte < ' ')) {
        char hex[3];
        text_hex(hex, (struct slice){ (const char *)&byte, 1 });
        put(pen, is_foreign ? JSON_ROW_BYTE : "\\u00");
        put(pen, hex);
        return;
    }
    if (in_string && (byte == '"' || byte == '\\'))
        put(pen, "\\");
    if (pen->text)
        pen->text[pen->size] = (char)byte;
    pen->size++;
}

/* Gives the whole pages among the bytes back to the system. */
static void discard(struct slice bytes)
{
    size_t page = (size_t)getpagesize();
    size_t skipped = -(uintptr_t)bytes.data % page;
    if (bytes.size > skipped)
        madvise((char *)bytes.data + skipped, (bytes.size - skipped) / page * page, MADV_DONTNEED);
}

static void put_value(struct pen *pen, struct slice value, bool as_string)
{
    put(pen, !value.data ? "null" : as_string ? "\"" : "");
    for (size_t at = 0; at < value.size; at += LARGE_VALUE) {
        struct slice piece = { value.data + at, MIN(value.size - at, LARGE_VALUE) };
        array_foreach(byte, piece.data, piece.size)
            put_byte(pen, (unsigned char)*byte, as_string);
        if (pen->text && pen->consumes && value.size > LARGE_VALUE)
            discard(piece);
    }
    put(pen, value.data && as_string ? "\"" : "");
}

/* No other JSON value starts with an n. */
static bool is_json_null(struct slice json)
{
    array_foreach(c, json.data, json.size)
        if (!isspace((unsigned char)*c))
            return *c == 'n';
    return false;
}

static void put_row(struct pen *pen, const struct row *row, const PGresult *are_json)
{
    put(pen, pen->encoding ? JSON_ROW_ENCODED : "{");
    if (pen->encoding)
        put_value(pen, slice_of(pen->encoding), true);
    for (size_t i = 0; i < row->count; i++) {
        put(pen, i > 0 || pen->encoding ? "," : "");
        put_value(pen, slice_of(row->layout->columns[i].logged_name), true);
        put(pen, ":");
        put_value(pen, row->values[i], !result_bool(are_json, (int)i, 0));
    }
    bool has_nulls = false;
    for (size_t i = 0; i < row->count; i++)
        if (result_bool(are_json, (int)i, 0) && is_json_null(row->values[i])) {
            put(pen, has_nulls ? "," : ",\"" JSON_ROW_NULLS "\":[");
            put_value(pen, slice_of(row->layout->columns[i].logged_name), true);
            has_nulls = true;
        }
    put(pen, has_nulls ? "]}" : "}");
}

/* The caller frees the pen's text. */
static bool compose(struct pg *pg, const struct row *row, struct pen *pen, struct error *err)
{
    struct writer writer;
    FILE *out = writer_open(&writer);
    array_foreach(column, row->layout->columns, row->layout->count)
        fprintf(out, column == row->layout->columns ? "%u" : " %u", column->type);
    scoped(char) types = writer_close(&writer);
    scoped(PGresult) are_json = pg_query(pg, are_json_sql, PARAMS(param_text(types)), err);
    if (!are_json)
        return false;

    put_row(pen, row, are_json);
    pen->text = malloc(pen->size + 1);
    if (!pen->text)
        return error_set(err, FAULT_OUTAGE, "out of memory for a dead letter of %zu bytes", pen->size);
    pen->size = 0;
    put_row(pen, row, are_json);
    return true;
}

static struct slice compose_in(struct pg *pg, struct arena *arena, const struct row *row, struct pen pen,
                               struct error *err)
{
    if (!compose(pg, row, &pen, err))
        return (struct slice){ 0 };
    arena_adopt(arena, pen.text, free);
    return (struct slice){ pen.text, pen.size };
}

struct slice written_json(struct pg *pg, struct arena *arena, const struct row *row, struct error *err)
{
    struct slice json = compose_in(pg, arena, row, (struct pen){ 0 }, err);
    if (!json.data)
        return json;
    json = encoding_to_utf8(pg, arena, json, err);
    return json.data || err->kind != FAULT_ROW
               ? json
               : compose_in(pg, arena, row, (struct pen){ .encoding = encoding_name(pg) }, err);
}

bool written_condemn(struct pg *pg, struct row *row, const char *reason, struct error *err)
{
    struct pen pen = { .consumes = true };
    for (size_t i = 0; i < row->count; i++)
        if (!encoding_is_utf8(pg, row->values[i]) ||
            !encoding_is_utf8(pg, slice_of(row->layout->columns[i].logged_name)))
            pen.encoding = encoding_name(pg);
    if (!compose(pg, row, &pen, err))
        return false;
    row->letter = (struct slice){ pen.text, pen.size };
    row->reason = must(strdup(reason));
    return true;
}
