#include "wal/encoding.h"

#include <ctype.h>
#include <unistr.h>

const char *encoding_name(const struct pg *pg)
{
    return PQparameterStatus(pg->conn, "server_encoding") ?: "";
}

bool encoding_is_utf8(const struct pg *pg, struct slice bytes)
{
    const char *name = encoding_name(pg);
    if (!bytes.data || strcmp(name, "UTF8") == 0)
        return true;
    if (strcmp(name, "SQL_ASCII") == 0)
        return !u8_check((const uint8_t *)bytes.data, bytes.size);
    array_foreach(byte, bytes.data, bytes.size)
        if (!isascii((unsigned char)*byte))
            return false;
    return true;
}

static struct slice convert(struct pg *pg, struct arena *arena, const char *sql, struct slice bytes,
                            struct error *err)
{
    if (encoding_is_utf8(pg, bytes))
        return bytes;
    PGresult *result = pg_query(pg, sql, PARAMS({ TYPE_BYTEA, bytes }), err);
    if (!result)
        return (struct slice){ 0 };
    result_keep(arena, result);
    return result_bytes(result, 0, 0);
}

struct slice encoding_to_utf8(struct pg *pg, struct arena *arena, struct slice bytes, struct error *err)
{
    return convert(pg, arena, "SELECT convert($1, getdatabaseencoding(), 'UTF8')", bytes, err);
}

const char *encoding_from_utf8(struct pg *pg, struct arena *arena, const char *text, struct error *err)
{
    const char *converted =
        convert(pg, arena, "SELECT convert($1, 'UTF8', getdatabaseencoding())", slice_of(text), err).data;
    if (!converted && err->kind == FAULT_ROW)
        err->kind = FAULT_OUTBOX;
    return converted;
}

const char *encoding_read_name(struct pg *pg, struct arena *arena, const char *name, struct error *err)
{
    const char *converted = encoding_to_utf8(pg, arena, slice_of(name), err).data;
    if (converted || err->kind != FAULT_ROW)
        return converted;
    const char *escaped = "";
    for (const char *byte = name; *byte; byte++)
        escaped = arena_format(arena, isascii((unsigned char)*byte) ? "%s%c" : "%s\\x%02x", escaped,
                               (unsigned char)*byte);
    return escaped;
}
