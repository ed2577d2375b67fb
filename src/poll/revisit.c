#include "poll/revisit.h"

#include "source/json_rows.h"
#include "source/refs.h"

static PGresult *query_rows(struct poller *poller, struct arena *arena, struct slices refs,
                            const char *columns, const char *ending, struct error *err)
{
    struct param params[6] = { param_int8(arena, (int64_t)poller->config->max_event_bytes) };
    refs_bind(arena, refs, &params[1]);
    return pg_query(poller->pg, refs_select(poller->mapping->table, arena, columns, ending), params, err);
}

static struct selection not_locked(struct arena *arena, struct selection events)
{
    struct selection rest = { arena_array(arena, struct event *, events.count), 0 };
    array_foreach(event, events.events, events.count)
        if (!(*event)->locked)
            rest.events[rest.count++] = *event;
    return rest;
}

/* A row names the transaction that has locked it, unless several share the lock. */
static bool name_lockers(struct poller *poller, struct arena *arena, struct selection events,
                         struct error *err)
{
    const char *locker =
        arena_format(arena,
                     "(SELECT format('process %%s (%%s) has locked the row', pid, "
                     "               concat_ws(', ', usename, nullif(application_name, ''))) "
                     "FROM pg_stat_get_activity(NULL) AS a JOIN pg_user USING (usesysid) "
                     "WHERE backend_xid = %s.xmax LIMIT 1)",
                     poller->mapping->table->alias);
    scoped(PGresult) lockers = query_rows(poller, arena, refs_of(arena, events), locker, "", err);
    for (int row = 0; lockers && row < PQntuples(lockers); row++)
        events.events[result_int(lockers, row, 0) - 1]->locker =
            arena_copy(arena, result_bytes(lockers, row, 1)).data;
    return lockers != NULL;
}

bool poll_lock(struct source *source, struct batch *batch, struct selection events, struct error *err)
{
    struct poller *poller = poller_of(source);
    events = not_locked(batch->arena, events);
    if (events.count == 0)
        return true;
    const char *ending = arena_format(batch->arena, "AND %s FOR UPDATE SKIP LOCKED", poller->pending);
    scoped(PGresult) locked =
        query_rows(poller, batch->arena, refs_of(batch->arena, events), "", ending, err);
    if (!locked)
        return error_wrap(err, "locking rows");
    for (int row = 0; row < PQntuples(locked); row++)
        events.events[result_int(locked, row, 0) - 1]->locked = true;
    events = not_locked(batch->arena, events);
    return events.count == 0 || name_lockers(poller, batch->arena, events, err);
}

bool poll_whole_row(struct source *source, struct batch *batch, struct event *event, struct slice *json,
                    struct error *err)
{
    struct poller *poller = poller_of(source);
    const char *column =
        arena_format(batch->arena,
                     "(SELECT text FROM (SELECT %s AS text OFFSET 0) AS json WHERE octet_length(text) <= $1)",
                     json_row_sql(poller->mapping->table, batch->arena));
    struct slices refs = refs_of(batch->arena, (struct selection){ &event, 1 });
    pg_savepoint(poller->pg);
    PGresult *result = query_rows(poller, batch->arena, refs, column, "", err);
    pg_savepoint_end(poller->pg, result != NULL);
    if (!result)
        return error_wrap(err, "reading the whole row");
    result_keep(batch->arena, result);
    *json = PQntuples(result) > 0 ? result_bytes(result, 0, 1) : (struct slice){ 0 };
    return true;
}

bool poll_verify(struct source *source, struct slices rows, bool *exists, struct error *err)
{
    struct poller *poller = poller_of(source);
    scoped_struct(arena) arena = arena_new();
    pg_begin(poller->pg);
    scoped(PGresult) found = query_rows(poller, arena, rows, "", "", err);
    pg_rollback(poller->pg);
    for (int row = 0; found && row < PQntuples(found); row++)
        exists[result_int(found, row, 0) - 1] = true;
    return found != NULL;
}
