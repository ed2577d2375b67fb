/* Makes records of the rows with given ids. */
#include "cursor/session.h"
#include "source/json_rows.h"
#include "source/refs.h"

#define ID "\"outboxd id\""

enum {
    DENSE = 4, /* ids to each row that is asked for: up to here, reading them all is quicker */
};

static void bind_ids(const struct supply *supply, struct arena *arena, struct selection events,
                     struct param *params)
{
    (void)supply;
    struct ids ids = { arena_array(arena, int64_t, events.count), 0 };
    array_foreach(event, events.events, events.count)
        ids.items[ids.count++] = id_of_ref(&(*event)->ref);
    params[0] = ids_param(arena, ids);
}

static const struct param *range_params(struct arena *arena, size_t inline_bytes, struct range range)
{
    return params_keep(arena, PARAMS(param_int8(arena, (int64_t)inline_bytes), param_int8(arena, range.first),
                                     param_int8(arena, range.last)));
}

struct statement fetch_prepare(struct log_session *session)
{
    struct arena *arena = session->arena;
    const struct mapping *mapping = session->mapping;
    session->supply = (struct supply){
        arena_format(arena,
                     "SELECT " POSITION ", found.* FROM unnest($2) WITH ORDINALITY AS \"outboxd ids\" (" ID
                     ", " POSITION "), LATERAL (SELECT %s FROM %s WHERE %s = " ID " LIMIT 1) AS found",
                     mapping->carried, session->from, session->id),
        .bind = bind_ids,
    };
    const char *rows = arena_format(arena,
                                    "SELECT %2$s::int8 AS " ID
                                    ", %3$s FROM %1$s WHERE %2$s BETWEEN $2 AND $3 AND %4$s ORDER BY %2$s",
                                    session->from, session->id, mapping->carried, session->wanted);
    session->range_sql = mapping_select(mapping, arena, ID, rows, NULL);
    return (struct statement){ session->range_sql, range_params(arena, 0, (struct range){ 0 }) };
}

static bool is_dense(struct range range, size_t count)
{
    return (uint64_t)range.last - (uint64_t)range.first < DENSE * count;
}

void log_table_prefetch(struct log_table *table, struct range range, size_t count, size_t inline_bytes)
{
    struct log_session *session = log_session_of(table);
    if (!is_dense(range, count))
        return;
    scoped_struct(arena) arena = arena_new();
    session->prefetch = (struct prefetch){ range, inline_bytes };
    pg_guess(session->pg, session->range_sql, range_params(arena, inline_bytes, range));
}

/* One statement, outside any transaction. `is_whole` stays false if a row fails, or is not there. */
static bool fetch_range(struct log_session *session, struct computation *computation, bool *is_whole,
                        struct error *err)
{
    struct batch *batch = computation->batch;
    struct range range = { id_of_ref(&batch->events->ref), id_of_ref(&batch->events[batch->count - 1].ref) };
    if (!is_dense(range, batch->count))
        return true;
    struct prefetch wanted = { range, computation->inline_bytes };
    bool is_on_its_way = session->pg->is_guessing && memcmp(&wanted, &session->prefetch, sizeof wanted) == 0;
    PGresult *rows = is_on_its_way
                         ? pg_receive(session->pg, err)
                         : pg_query(session->pg, session->range_sql,
                                    range_params(batch->arena, computation->inline_bytes, range), err);
    if (!rows)
        return err->kind == FAULT_ROW;
    result_keep(batch->arena, rows);

    int *row_of = arena_array(batch->arena, int, batch->count);
    size_t found = 0;
    for (int row = 0; row < PQntuples(rows) && found < batch->count; row++)
        if (result_int(rows, row, 0) == id_of_ref(&batch->events[found].ref))
            row_of[found++] = row;
    *is_whole = found == batch->count;
    for (size_t i = 0; *is_whole && i < found; i++)
        compute_from_result(computation, &batch->events[i], rows, row_of[i], 1);
    return true;
}

bool log_table_fetch(struct log_table *table, struct batch *batch, size_t inline_bytes, struct error *err)
{
    struct log_session *session = log_session_of(table);
    struct computation computation =
        computation_start(session->pg, session->mapping, session->supply, batch, inline_bytes);
    bool is_whole = false;
    bool is_done = fetch_range(session, &computation, &is_whole, err);
    if (is_done && (!is_whole || compute_has_large(&computation))) {
        pg_begin(session->pg);
        is_done = (is_whole || compute_small(&computation, err)) && compute_large(&computation, err);
        pg_rollback(session->pg);
    }
    if (!is_done)
        return error_wrap(err, "reading rows");
    batch_foreach(event, batch)
        event_identify(event, session->mapping, 0);
    return true;
}

bool log_table_whole_row(struct log_table *table, struct arena *arena, int64_t id, struct slice *json,
                         struct error *err)
{
    struct log_session *session = log_session_of(table);
    const char *sql = arena_format(arena,
                                   "SELECT text FROM (SELECT %s AS text FROM %s WHERE %s = $2 LIMIT 1) AS "
                                   "json WHERE octet_length(text) <= $1",
                                   json_row_sql(session->mapping->table, arena), session->from, session->id);
    PGresult *found = pg_query(
        session->pg, sql,
        PARAMS(param_int8(arena, (int64_t)session->config->max_event_bytes), param_int8(arena, id)), err);
    if (!found)
        return error_wrap(err, "reading the whole row");
    result_keep(arena, found);
    *json = PQntuples(found) > 0 ? result_bytes(found, 0, 0) : (struct slice){ 0 };
    return true;
}
