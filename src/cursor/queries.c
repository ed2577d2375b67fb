/* The questions about ids, locks and witnesses. fetch.c has those about what the rows hold. */
#include <endian.h>

#include "cursor/session.h"
#include "postgres/notifications.h"

/* Of the table, its id and its condition. One snapshot, so that no late row is passed by a newer one. */
#define SCAN_SQL                                                                                        \
    "WITH \"outboxd ahead\" (id, wanted) AS MATERIALIZED ("                                             \
    "    SELECT %2$s::int8, %3$s IS TRUE FROM %1$s WHERE %2$s > $1 ORDER BY %2$s LIMIT $2) "            \
    "SELECT ahead.*, late.*, (SELECT max(%2$s)::int8 FROM %1$s) "                                       \
    "FROM (SELECT " ID_LISTS " FROM \"outboxd ahead\") AS ahead, (SELECT " ID_LISTS " FROM ("           \
    "    SELECT found.* FROM ROWS FROM (unnest($3), unnest($4)) AS gap (\"outboxd first\", \"outboxd "  \
    "last\"), "                                                                                         \
    "      LATERAL (SELECT %2$s::int8, %3$s IS TRUE FROM %1$s "                                         \
    "               WHERE %2$s BETWEEN \"outboxd first\" AND \"outboxd last\" ORDER BY %2$s LIMIT $2) " \
    "      AS found (id, wanted) "                                                                      \
    "    WHERE $5 > 0 OR EXISTS (TABLE \"outboxd ahead\") LIMIT $2) AS found) AS late"
#define ID_LISTS "string_agg(int8send(id), ''), string_agg(int8send(id), '') FILTER (WHERE NOT wanted)"

/* Of the table, its id, the row's values, their types, and the sequence's last value. */
#define WITNESS_SQL                                                                                          \
    "SELECT found.*, pg_snapshot_xmax(pg_current_snapshot())::text::int8, "                                  \
    "       $3::int8 << 31 # (SELECT oid::int8 FROM pg_database WHERE datname = current_database()), "       \
    "       (extract(epoch FROM pg_postmaster_start_time()) * 1e6)::int8 # pg_relation_filenode($4)::int8, " \
    "       %5$s "                                                                                           \
    "FROM unnest(ARRAY[$1, $2]) AS \"outboxd up to\" LEFT JOIN LATERAL ("                                    \
    "    SELECT %2$s::int8, CASE WHEN xmin <> ALL (ARRAY( "                                                  \
    "             SELECT xmin FROM pg_attribute WHERE attrelid = $3)) THEN xmin::text::int8 END, "           \
    "           hashtextextended(ROW(%3$s)::text COLLATE \"C\", 0), "                                        \
    "           hashtextextended(ROW(current_setting('TimeZone')%4$s)::text COLLATE \"C\", 0) "              \
    "    FROM %1$s WHERE %2$s <= \"outboxd up to\" ORDER BY %2$s DESC LIMIT 1) AS found ON true"

#define HOLDERS_SQL                                                                           \
    "FROM pg_locks WHERE relation IN ($1, $2) AND mode = 'RowExclusiveLock' AND database = (" \
    "    SELECT oid FROM pg_database WHERE datname = current_database())"

static const char holders_sql[] = "SELECT DISTINCT virtualtransaction, pid IS NULL " HOLDERS_SQL;

static const char holder_name_sql[] =
    "SELECT coalesce('prepared transaction ' || quote_literal(p.gid), "
    "                format('process %s (%s)', l.pid, concat_ws(', ', usename, nullif(application_name, "
    "'')))) "
    "FROM pg_locks l LEFT JOIN pg_stat_activity USING (pid) "
    "LEFT JOIN pg_prepared_xacts p ON p.transaction = l.transactionid AND l.pid IS NULL "
    "WHERE virtualtransaction = ANY(string_to_array($1, ' ')) AND granted "
    "ORDER BY age(l.transactionid) DESC NULLS LAST LIMIT 1";

/* The server writes an asynchronous commit within three of these delays, and what follows it when it likes.
 */
static const char flush_sql[] =
    "SELECT (pg_current_wal_insert_lsn() - '0/0')::int8, (pg_current_wal_flush_lsn() - '0/0')::int8, "
    "       (extract(epoch FROM current_setting('wal_writer_delay')::interval) * 3e6)::int8";

static const char *witness_sql(const struct log_session *session)
{
    struct arena *arena = session->arena;
    const struct table *table = session->mapping->table;
    const char *values = session->id;
    const char *types = "";
    array_foreach(column, table->columns.items, table->columns.count) {
        if (!mapping_may_use(session->mapping, *column))
            continue;
        const char *value = arena_format(arena, "%s.%s", table->alias, (*column)->sql);
        values =
            arena_format(arena, "%1$s, CASE WHEN pg_column_size(%2$s) < 1e6 THEN %2$s END", values, value);
        types = arena_format(arena, "%s, %s, pg_typeof(%s)", types, (*column)->literal, value);
    }
    const char *drawn =
        session->sequence.is_readable
            ? arena_format(arena, "(SELECT last_value - (NOT is_called)::int FROM %s)", session->sequence.sql)
            : "NULL::int8";
    return arena_format(arena, WITNESS_SQL, session->from, session->id, values, types, drawn);
}

struct param ids_param(struct arena *arena, struct ids ids)
{
    struct array_param array =
        array_param_new(arena, TYPE_INT8_ARRAY, TYPE_INT8, ids.count, ids.count * sizeof(int64_t));
    array_foreach(id, ids.items, ids.count) {
        uint64_t bytes = htobe64((uint64_t)*id);
        array_param_add(&array, (struct slice){ (const char *)&bytes, sizeof bytes });
    }
    return array.param;
}

static const struct param *scan_params(struct arena *arena, const struct scan *scan)
{
    struct ids firsts = { arena_array(arena, int64_t, scan->gaps.count), 0 };
    struct ids lasts = { arena_array(arena, int64_t, scan->gaps.count), 0 };
    array_foreach(gap, scan->gaps.items, scan->gaps.count) {
        firsts.items[firsts.count++] = gap->first;
        lasts.items[lasts.count++] = gap->last;
    }
    return params_keep(arena, PARAMS(param_int8(arena, scan->after), param_int8(arena, (int64_t)scan->limit),
                                     ids_param(arena, firsts), ids_param(arena, lasts),
                                     param_int8(arena, scan->always_in_gaps)));
}

static const struct param *witness_params(const struct log_session *session, struct arena *arena,
                                          const int64_t up_to[2])
{
    return params_keep(arena, PARAMS(param_int8(arena, up_to[0]), param_int8(arena, up_to[1]),
                                     session->mapping->table->oid, session->sequence.oid));
}

bool queries_prepare(struct log_session *session, struct statement statements[2], struct error *err)
{
    struct arena *arena = session->arena;
    session->scan_sql = arena_format(arena, SCAN_SQL, session->from, session->id, session->wanted);
    session->witness_sql = witness_sql(session);
    statements[0] = (struct statement){ session->scan_sql, scan_params(arena, &(struct scan){ 0 }) };
    statements[1] =
        (struct statement){ session->witness_sql, witness_params(session, arena, (int64_t[2]){ 0 }) };
    const char *condition =
        arena_format(arena, "SELECT FROM %s WHERE %s LIMIT 0", session->from, session->wanted);
    return pg_execute(session->pg, condition, NULL, err) ||
           mapping_blame(session->mapping->table, session->config->pending.where, err);
}

static void read_ids(struct ids *ids, struct slice packed)
{
    for (size_t at = 0; at < packed.size; at += sizeof(int64_t)) {
        uint64_t bytes;
        memcpy(&bytes, packed.data + at, sizeof bytes);
        ids->items[ids->count++] = (int64_t)be64toh(bytes);
    }
}

static struct ids ids_of(struct arena *arena, struct slice lower, struct slice higher)
{
    struct ids ids = { arena_alloc(arena, lower.size + higher.size), 0 };
    read_ids(&ids, lower);
    read_ids(&ids, higher);
    return ids;
}

static int64_t id_at(const PGresult *result, int row, int column)
{
    return PQgetisnull(result, row, column) ? NO_ID : result_int(result, row, column);
}

bool log_table_scan(struct log_table *table, struct arena *arena, struct scan *scan, struct error *err)
{
    struct log_session *session = log_session_of(table);
    pg_take_notifications(session->pg); /* this scan sees what they announce */
    scoped(PGresult) found = pg_query(session->pg, session->scan_sql, scan_params(arena, scan), err);
    if (!found)
        return err->kind == FAULT_ROW
                   ? mapping_blame(session->mapping->table, session->config->pending.where, err)
                   : error_wrap(err, "looking for new rows");
    scan->ahead = ids_of(arena, result_bytes(found, 0, 0), (struct slice){ 0 });
    scan->late = ids_of(arena, result_bytes(found, 0, 2), (struct slice){ 0 });
    scan->unwanted = ids_of(arena, result_bytes(found, 0, 3), result_bytes(found, 0, 1));
    scan->highest = id_at(found, 0, 4);
    return true;
}

bool log_table_holders(struct log_table *table, struct arena *arena, struct holders *holders,
                       struct error *err)
{
    struct log_session *session = log_session_of(table);
    scoped(PGresult) found =
        pg_query(session->pg, holders_sql, PARAMS(session->mapping->table->oid, session->sequence.oid), err);
    if (!found)
        return error_wrap(err, "looking for the table's writers");
    *holders = (struct holders){ arena_array(arena, struct holder, (size_t)PQntuples(found)), 0 };
    for (int row = 0; row < PQntuples(found); row++) {
        struct holder *holder = &holders->items[holders->count++];
        text_copy(holder->transaction, sizeof holder->transaction, result_text(found, row, 0));
        holder->is_prepared = result_bool(found, row, 1);
    }
    return true;
}

bool log_table_name_holder(struct log_table *table, struct holders holders, char *name, size_t capacity,
                           struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    const char *list = "";
    array_foreach(holder, holders.items, holders.count)
        list = arena_format(arena, "%s %s", list, holder->transaction);
    scoped(PGresult) found =
        pg_query(log_session_of(table)->pg, holder_name_sql, PARAMS(param_text(list)), err);
    if (!found)
        return false;
    scoped(char) printable =
        text_printable(PQntuples(found) > 0 ? result_bytes(found, 0, 0) : slice_of("a writer"));
    text_copy(name, capacity, printable);
    return true;
}

bool log_table_may_lose_commits(struct log_table *table, bool *may_lose, struct error *err)
{
    struct log_session *session = log_session_of(table);
    bool is_known = commit_mode_look(&session->commit_mode, session->pg, err);
    *may_lose = session->commit_mode.is_asynchronous;
    return is_known;
}

bool log_table_has_flushed(struct log_table *table, bool *has_flushed, struct error *err)
{
    struct log_session *session = log_session_of(table);
    scoped(PGresult) log = pg_query(session->pg, flush_sql, NULL, err);
    if (!log)
        return false;
    if (!session->awaited_lsn) {
        session->awaited_lsn = result_int(log, 0, 0);
        session->flushed_by = clock_now() + result_int(log, 0, 2);
    }
    *has_flushed = result_int(log, 0, 1) >= session->awaited_lsn || clock_now() >= session->flushed_by;
    if (*has_flushed)
        session->awaited_lsn = 0;
    return true;
}

bool log_table_witnesses(struct log_table *table, const int64_t up_to[2], struct witness found[2],
                         struct error *err)
{
    struct log_session *session = log_session_of(table);
    scoped_struct(arena) arena = arena_new();
    scoped(PGresult) rows =
        pg_query(session->pg, session->witness_sql, witness_params(session, arena, up_to), err);
    if (!rows)
        return error_wrap(err, "reading the newest row");
    for (int row = 0; row < 2; row++)
        found[row] =
            (struct witness){ id_at(rows, row, 0),      result_int(rows, row, 1), result_int(rows, row, 2),
                              result_int(rows, row, 3), result_int(rows, row, 4), result_int(rows, row, 5),
                              result_int(rows, row, 6), id_at(rows, row, 7) };
    return true;
}

bool log_table_keep_existing(struct log_table *table, struct arena *arena, struct ids *ids, struct error *err)
{
    struct log_session *session = log_session_of(table);
    const char *sql = arena_format(
        arena, "SELECT string_agg(int8send(%2$s), '' ORDER BY %2$s) FROM %1$s WHERE %2$s = ANY($1)",
        session->from, session->id);
    scoped(PGresult) found = pg_query(session->pg, sql, PARAMS(ids_param(arena, *ids)), err);
    if (found)
        *ids = ids_of(arena, result_bytes(found, 0, 0), (struct slice){ 0 });
    return found != NULL;
}

bool log_table_count(struct log_table *table, int64_t after, size_t limit, size_t *count, struct error *err)
{
    struct log_session *session = log_session_of(table);
    scoped_struct(arena) arena = arena_new();
    const char *sql =
        arena_format(arena, "SELECT count(*) FROM (SELECT FROM %s WHERE %s > $1 AND %s LIMIT %zu) AS rest",
                     session->from, session->id, session->wanted, limit);
    scoped(PGresult) found = pg_query(session->pg, sql, PARAMS(param_int8(arena, after)), err);
    *count = found ? (size_t)result_int(found, 0, 0) : 0;
    return found != NULL;
}
