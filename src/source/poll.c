#include "source/poll.h"

#include "postgres/notifications.h"
#include "source/poll_claim.h"
#include "source/poll_settle.h"
#include "source/refs.h"

static bool poll_own(struct source *source, bool *owned, struct error *err)
{
    struct poller *poller = poller_of(source);
    poller->owns = true;
    bool asked = poller->config->ordering == ORDERING_NONE ||
                 ownership_take(&poller->ownership, poller->pg, &poller->owns, err);
    *owned = poller->owns;
    return asked;
}

void poller_choose_lane(struct poller *poller, unsigned number)
{
    poller->lane = (struct lane){ number, poller->config->lanes };
    poller->ownership = ownership_of(poller->mapping->table->sql, poller->config->name, poller->lane);
}

static PGresult *query_rows(struct poller *poller, struct arena *arena, struct slices refs,
                            const char *columns, const char *ending, struct error *err)
{
    struct param params[5] = { param_int8(arena, (int64_t)poller->config->max_event_bytes) };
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
                     "(SELECT format('process %%s (%%s) has locked the row', pid, concat_ws(', ', usename, "
                     "nullif(application_name, ''))) FROM pg_stat_get_activity(NULL) AS a JOIN pg_user ON "
                     "pg_user.usesysid = "
                     "a.usesysid WHERE backend_xid = %s.xmax LIMIT 1)",
                     poller->mapping->table->alias);
    scoped(PGresult) lockers = query_rows(poller, arena, refs_of(arena, events), locker, "", err);
    for (int row = 0; lockers && row < PQntuples(lockers); row++) {
        struct event *event = events.events[result_int(lockers, row, 0) - 1];
        if (event_is_pending(event))
            event->reason = arena_copy(arena, result_bytes(lockers, row, 1)).data;
    }
    return lockers != NULL;
}

static bool poll_lock(struct source *source, struct batch *batch, struct selection events, struct error *err)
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

static bool poll_whole_row(struct source *source, struct batch *batch, struct event *event,
                           struct slice *json, struct error *err)
{
    struct poller *poller = poller_of(source);
    /* to_jsonb() would fail on a \u0000, which may be the very fault of this row. */
    const char *column =
        arena_format(batch->arena,
                     "(SELECT text FROM (SELECT row_to_json(%s.*)::text AS text OFFSET 0) AS json "
                     "WHERE octet_length(text) <= $1)",
                     poller->mapping->table->alias);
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

static bool poll_verify(struct source *source, struct slices rows, bool *exists, struct error *err)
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

static bool poll_backlog(struct source *source, size_t limit, size_t *count, struct error *err)
{
    struct poller *poller = poller_of(source);
    scoped(char) sql = text_format("SELECT count(*) FROM (SELECT FROM %s WHERE %s LIMIT %zu) AS backlog",
                                   poller->from, poller->pending, limit);
    pg_begin(poller->pg);
    scoped(PGresult) result = pg_query(poller->pg, sql, NULL, err);
    pg_rollback(poller->pg);
    if (!result)
        return mapping_blame(poller->mapping->table, poller->config->pending.where, err);
    *count = (size_t)result_int(result, 0, 0);
    return true;
}

static void poll_abandon(struct source *source)
{
    pg_rollback(poller_of(source)->pg);
}

static bool poll_wait(struct source *source, usec_t deadline, bool *woken, struct error *err)
{
    struct poller *poller = poller_of(source);
    *woken = false;
    if (!poller->config->listen) {
        stop_wait(poller->pg->stop, -1, 0, deadline);
        return true;
    }
    /* A standby reads its notifications too, or they would pile up in the server. */
    bool waited = pg_await_notification(poller->pg, deadline, woken, err);
    *woken &= poller->owns;
    return waited;
}

static bool poll_tick(struct source *source, struct error *err)
{
    return pg_keep_alive(poller_of(source)->pg, err);
}

static bool poll_is_broken(const struct source *source)
{
    return ((const struct poller *)source)->pg->broken;
}

static void poll_free(struct source *source)
{
    floor_destroy(&poller_of(source)->floor);
    pg_free(poller_of(source)->pg);
    arena_free(poller_of(source)->arena);
}

/* SQL that puts rows which tie in insertion order, as far as PostgreSQL can tell. */
static const char *tie_breakers(const struct poller *poller)
{
    const struct table *table = poller->mapping->table;
    bool by_transaction_time = false;
    if (table_is_unique_on(table, poller->order))
        return "";
    array_foreach(column, poller->order.items, poller->order.count) {
        if ((*column)->counts_up)
            return "";
        by_transaction_time |= (*column)->is_transaction_time;
    }
    array_foreach(column, table->columns.items, table->columns.count)
        if ((*column)->counts_up)
            return arena_format(poller->arena, ", %s.%s", table->alias, (*column)->sql);
    return by_transaction_time ? ", cmin::text::int8, ctid" : ", age(xmin) DESC, cmin::text::int8, ctid";
}

static bool choose_order(struct poller *poller, struct error *err)
{
    const struct outbox_config *config = poller->config;
    const struct mapping *mapping = poller->mapping;
    if (mapping->id.count == 1 && type_is_integer(mapping->id.items[0]->type))
        poller->order = mapping->id;
    if (config->order_by.count > 0 &&
        !table_find_columns(mapping->table, poller->arena, config->order_by, &poller->order, err))
        return false;

    poller->order_sql = "";
    if (poller->order.count > 0) {
        const char *prefix = arena_format(poller->arena, "%s.", mapping->table->alias);
        const char *ties = tie_breakers(poller);
        poller->order_has_ties = strstr(ties, "cmin");
        poller->order_sql = arena_format(poller->arena, "ORDER BY %s%s",
                                         columns_sql(poller->arena, poller->order, prefix), ties);
    } else if (config->ordering == ORDERING_KEY) {
        error_set(err, FAULT_OUTBOX, "%s: needed, since the table's id is not one integer column",
                  config->order_by.where);
        return error_hint(err, "name the column that tells when a row was written: \"order_by: created_at\"");
    }
    return true;
}

static bool check_delivery(const struct poller *poller, struct error *err)
{
    const struct outbox_config *config = poller->config;
    if (config->delivery != DELIVERY_EXACTLY_ONCE)
        return true;
    if (poller->pg->pooled) {
        error_set(err, FAULT_OUTBOX,
                  "exactly_once needs a direct connection, and this one goes through a pooler");
        return error_hint(err, "connect to PostgreSQL itself, or use \"delivery: at_least_once\"");
    }
    return poller->mapping->id.count > 0 ||
           error_set(err, FAULT_OUTBOX, "%s: needed for exactly_once, since the table has no primary key",
                     config->id.where);
}

static bool learn_origin(struct poller *poller, struct error *err)
{
    const char *table = poller->mapping->table->sql;
    const char *sql = poller->config->delivery == DELIVERY_EXACTLY_ONCE
                          ? "SELECT system_identifier || '/' || current_database() FROM pg_control_system()"
                          : "SELECT current_database()::text";
    scoped(PGresult) database = pg_query(poller->pg, sql, NULL, err);
    if (!database)
        return false;
    poller->source.origin = arena_format(poller->arena, "%s/%s", result_text(database, 0, 0), table);
    return true;
}

static bool prepare(struct poller *poller, struct error *err)
{
    poller->mapping = mapping_new(poller->pg, poller->arena, poller->config, err);
    if (!poller->mapping)
        return false;
    const struct table *table = poller->mapping->table;
    poller->from = arena_format(poller->arena, "%s AS %s", table->sql, table->alias);
    poller->pending =
        arena_format(poller->arena, "(%s)", sql_fragment(poller->arena, poller->config->pending.text));
    poller->supply = refs_supply(poller->mapping, poller->arena);
    poller->source.takes_turns = poller->pg->pooled;
    return check_delivery(poller, err) && learn_origin(poller, err) && choose_order(poller, err) &&
           floor_prepare(poller, err) && poll_prepare_claim(poller, err) && poll_prepare_settle(poller, err);
}

static bool start_listening(struct poller *poller, struct error *err)
{
    const char *channel = poller->config->listen;
    if (!channel)
        return true;
    if (poller->pg->pooled) {
        error_set(err, FAULT_OUTBOX, "listen needs a direct connection, and this one goes through a pooler");
        return error_hint(err, "connect to PostgreSQL itself, or leave listen out");
    }
    return pg_execute(
        poller->pg,
        arena_format(poller->arena, "LISTEN %s", pg_quote_name(poller->pg, poller->arena, channel)), NULL,
        err);
}

struct poller *poller_open(const struct outbox_config *config, const struct stop *stop, struct error *err)
{
    struct pg_options options = pg_options_for(config, stop);
    struct pg *pg = pg_connect(&options, err);
    if (!pg)
        return NULL;

    struct arena *arena = arena_new();
    struct poller *poller = arena_array(arena, struct poller, 1);
    *poller = (struct poller){ .arena = arena, .pg = pg, .config = config };
    poller->source = (struct source){
        .own = poll_own,
        .claim = poll_claim,
        .lock = poll_lock,
        .whole_row = poll_whole_row,
        .settle = poll_settle,
        .abandon = poll_abandon,
        .wait = poll_wait,
        .tick = poll_tick,
        .backlog = poll_backlog,
        .verify = poll_verify,
        .is_broken = poll_is_broken,
        .free = poll_free,
    };
    pg_begin(pg);
    bool prepared = prepare(poller, err);
    pg_rollback(pg);
    if (prepared && start_listening(poller, err))
        return poller;
    poll_free(&poller->source);
    return NULL;
}
