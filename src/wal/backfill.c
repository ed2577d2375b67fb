#include "wal/backfill.h"

#include <xxhash.h>

#include "wal/encoding.h"

/* Insertion order, as far as PostgreSQL can tell. */
static const char *order_sql(const struct mapping *mapping)
{
    if (mapping->id.count == 1 && type_is_integer(mapping->id.items[0]->type))
        return mapping->id.items[0]->sql;
    array_foreach(column, mapping->table->columns.items, mapping->table->columns.count)
        if ((*column)->counts_up)
            return (*column)->sql;
    return "age(xmin) DESC, cmin::text::int8, ctid";
}

const char *backfill_sql(const struct mapping *mapping, struct arena *arena)
{
    /* The setting is absent only if the table was empty just before: any row has come since, and is owed. */
    const char *condition = mapping->config->wal.backfill.text ?: "true";
    return arena_format(arena,
                        "SELECT %1$s.*, concat_ws(' ', tableoid, ctid, xmin) AS \"outboxd version\" "
                        "FROM %2$s AS %1$s WHERE (%3$s) ORDER BY %4$s",
                        mapping->table->alias, mapping->table->sql, sql_fragment(arena, condition),
                        order_sql(mapping));
}

bool backfill_start(struct backfill *backfill, const struct mapping *mapping, const char *snapshot,
                    struct error *err)
{
    struct pg_stream *stream = backfill->stream;
    const char *begin = "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY";
    if (snapshot)
        begin = arena_format(backfill->arena, "%s; SET TRANSACTION SNAPSHOT '%s'", begin, snapshot);
    const char *sql =
        encoding_from_utf8(backfill->pg, backfill->arena, backfill_sql(mapping, backfill->arena), err);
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

static bool take_row(struct backfill *backfill, struct vessel *vessel, struct error *err)
{
    const PGresult *result = vessel->memory;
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
    struct row *row = window_add(backfill->window, (struct slices){ backfill->values, count }, vessel,
                                 (struct slice){ (const char *)origin.digest, sizeof origin.digest });
    backfill->rows++;
    row->layout = backfill->layout;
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
    __attribute__((cleanup(vessel_clear))) struct vessel vessel = { result, clear_result };
    bool is_row = PQresultStatus(result) == PGRES_SINGLE_TUPLE;
    if (!is_row && PQresultStatus(result) != PGRES_TUPLES_OK)
        return pg_stream_error(result, err);
    if (is_row)
        return take_row(backfill, &vessel, err);
    /* Its snapshot should not wait for Kafka. */
    pg_stream_free(take(backfill->stream));
    *dry = backfill->ended = true;
    return true;
}
