#include "wal/backfill.h"

#include <endian.h>
#include <xxhash.h>

#include "wal/encoding.h"

/* VACUUM FULL and CLUSTER keep xmin. */
#define DIGEST "sum(hashtextextended(xmin::text, 0))::text"

/* ALTER TABLE writes the rows anew, and an older snapshot then sees an empty table. */
static const char was_rewritten_sql[] =
    "EXISTS (SELECT FROM pg_locks JOIN pg_class ON oid = relation "
    "        WHERE pid = pg_backend_pid() AND relkind = 'r' AND relnamespace <> 'pg_catalog'::regnamespace "
    "          AND relfilenode <> pg_relation_filenode(oid))";

/* Whether the snapshot %1$s saw this version of the row. It errs only towards false. */
static const char is_old_sql[] =
    "pg_visible_in_snapshot(greatest(pg_snapshot_xmax(%1$s)::text::int8 + age(pg_snapshot_xmax(%1$s)::xid) "
    "                                - age(xmin), 3)::text::xid8, %1$s)";

/* Insertion order, as far as PostgreSQL can tell. */
static const char *order_sql(const struct mapping *mapping)
{
    const struct column *id = mapping->id.count == 1 ? mapping->id.items[0] : NULL;
    if (id && type_is_integer(id->type) && !id->uneven_sequence)
        return id->sql;
    array_foreach(column, mapping->table->columns.items, mapping->table->columns.count)
        if ((*column)->counts_up)
            return (*column)->sql;
    return "age(xmin) DESC, cmin::text::int8, ctid";
}

static const char *from_sql(const struct mapping *mapping, struct arena *arena)
{
    /* The setting is absent only if the table was empty just before: any row has come since, and is owed. */
    const char *condition = mapping->config->wal.backfill.text ?: "true";
    return arena_format(arena, "FROM %s AS %s WHERE (%s)", mapping->table->sql, mapping->table->alias,
                        sql_fragment(arena, condition));
}

static const char *rows_sql(const struct mapping *mapping, struct arena *arena, const char *filter)
{
    return arena_format(arena,
                        "SELECT %s.*, concat_ws(' ', tableoid, ctid, xmin) AS \"outboxd version\" "
                        "%s AND %s ORDER BY %s",
                        mapping->table->alias, from_sql(mapping, arena), filter, order_sql(mapping));
}

const char *backfill_sql(const struct mapping *mapping, struct arena *arena)
{
    return rows_sql(mapping, arena, "true");
}

/*
 * A baseline is the slot's snapshot, a space, and a digest of the rows that were owed in it. While those are
 * all unchanged, any other row is one that the stream will bring. Otherwise it may be an old one that was
 * updated.
 */
static const char *filter_sql(struct backfill *backfill, const struct mapping *mapping)
{
    struct arena *arena = backfill->arena;
    const char *baseline = backfill->bookmark->baseline;
    const char *space = baseline ? strchr(baseline, ' ') : NULL;
    if (!space)
        return "true";
    const char *snapshot = arena_format(arena, "%.*s", (int)(space - baseline), baseline);
    const char *is_old =
        arena_format(arena, is_old_sql,
                     arena_format(arena, "%s::pg_snapshot", pg_quote_text(backfill->pg, arena, snapshot)));
    return arena_format(arena, "((SELECT " DIGEST " %1$s AND %2$s) IS DISTINCT FROM %3$s OR %2$s)",
                        from_sql(mapping, arena), is_old, pg_quote_text(backfill->pg, arena, space + 1));
}

bool backfill_start(struct backfill *backfill, const struct mapping *mapping, const char *snapshot,
                    struct error *err)
{
    struct pg_stream *stream = backfill->stream;
    struct arena *arena = backfill->arena;
    /* At this level the query takes its snapshot once it has its locks, and so after any rewrite. */
    const char *begin = "BEGIN ISOLATION LEVEL READ COMMITTED, READ ONLY";
    const char *sql = rows_sql(mapping, arena, filter_sql(backfill, mapping));
    if (snapshot) {
        begin = arena_format(
            arena, "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY; SET TRANSACTION SNAPSHOT '%s'",
            snapshot);
        sql = arena_format(arena, "SELECT (SELECT pg_current_snapshot() || ' ' || " DIGEST " %s), %s; %s",
                           from_sql(mapping, arena), was_rewritten_sql, sql);
        backfill->awaits_baseline = true;
    }
    sql = encoding_from_utf8(backfill->pg, arena, sql, err);
    return (sql && pg_stream_execute(stream, begin, err) && pg_stream_send(stream, sql, err) &&
            PQsetSingleRowMode(stream->conn)) ||
           error_wrap(err, "starting the backfill");
}

static bool learn_layout(struct backfill *backfill, const PGresult *result, struct error *err)
{
    size_t count = (size_t)PQnfields(result) - 1;
    backfill->layout = layout_new(backfill->arena, count);
    backfill->values = arena_array(backfill->arena, struct slice, count);
    for (int i = 0; i < (int)count; i++)
        if (!layout_name_column(backfill->pg, backfill->arena, &backfill->layout->columns[i],
                                (struct pgoutput_column){ PQfname(result, i), PQftype(result, i) }, err))
            return false;
    return true;
}

static bool take_row(struct backfill *backfill, struct row_buffer *buffer, struct error *err)
{
    const PGresult *result = buffer->memory;
    if (!backfill->layout && !learn_layout(backfill, result, err))
        return false;
    size_t count = backfill->layout->count;
    /* A rewrite of the table reuses places, so the content counts too. */
    uint64_t content = 0;
    for (size_t i = 0; i < count; i++) {
        backfill->values[i] = result_bytes(result, 0, (int)i);
        content = XXH3_64bits_withSeed(backfill->values[i].data, backfill->values[i].size, content);
    }
    struct slice version = result_bytes(result, 0, (int)count);
    XXH128_canonical_t origin;
    XXH128_canonicalFromHash(&origin, XXH3_128bits_withSeed(version.data, version.size, content));
    backfill->place.stamp =
        XXH3_64bits_withSeed(&(uint64_t){ htole64(content) }, sizeof content, backfill->place.stamp);
    backfill->place.change++;
    if (!bookmark_arrive(backfill->bookmark, backfill->place, err))
        return false;
    if (bookmark_has_sent(backfill->bookmark, backfill->place))
        return true;
    struct row *row = window_add(backfill->window, (struct slices){ backfill->values, count }, buffer,
                                 (struct slice){ (const char *)origin.digest, sizeof origin.digest });
    row->place = backfill->place;
    row->layout = backfill->layout;
    return true;
}

static bool take_baseline(struct backfill *backfill, const PGresult *result, struct error *err)
{
    backfill->awaits_baseline = PQntuples(result) > 0;
    if (!backfill->awaits_baseline)
        return true;
    if (*result_text(result, 0, 1) == 't')
        return error_set(err, FAULT_OUTAGE, "the table was rewritten while the slot was being created");
    if (result_text(result, 0, 0))
        backfill->bookmark->baseline = must(strdup(result_text(result, 0, 0)));
    return true;
}

static void clear_result(void *result)
{
    PQclear(result);
}

bool backfill_step(struct backfill *backfill, bool *dry, struct error *err)
{
    *dry = backfill->ended;
    if (*dry)
        return true;
    PGconn *conn = backfill->stream->conn;
    if (PQisBusy(conn) && !pg_stream_pump(backfill->stream, err))
        return false;
    *dry = PQisBusy(conn);
    if (*dry)
        return true;

    PGresult *result = PQgetResult(conn);
    __attribute__((cleanup(row_buffer_clear))) struct row_buffer buffer = { result, clear_result };
    bool is_row = PQresultStatus(result) == PGRES_SINGLE_TUPLE;
    if (!is_row && PQresultStatus(result) != PGRES_TUPLES_OK)
        return pg_stream_error(result, err);
    if (backfill->awaits_baseline)
        return take_baseline(backfill, result, err);
    if (is_row)
        return take_row(backfill, &buffer, err);
    if (!bookmark_arrive(backfill->bookmark, (struct place){ .change = UINT64_MAX }, err))
        return false;
    /* Its snapshot should not wait for Kafka. */
    pg_stream_free(take(backfill->stream));
    *dry = backfill->ended = true;
    return true;
}
