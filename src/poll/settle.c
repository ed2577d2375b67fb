#include "poll/settle.h"

#include "config/sql.h"
#include "source/refs.h"

enum {
    SMALLEST_AHEAD = 16,
};

static const char *with_reason_as_parameter(struct arena *arena, const char *sql)
{
    const char *done = "";
    for (const char *word; (word = sql_find_error_word(sql)); sql = word + strlen(ERROR_WORD))
        done = arena_format(arena, "%s%.*s$3", done, (int)(word - sql), sql);
    return arena_format(arena, "%s%s", done, sql);
}

/* A locked row's place is exact, as its id may not be. The SELECT spares the planner a look at each. */
static const char *settle_sql(const struct poller *poller, const char *action)
{
    static const char rows[] = "WHERE ctid = ANY((SELECT $1)::tid[]) AND tableoid = $2";
    if (strcmp(action, "delete") == 0)
        return arena_format(poller->arena, "DELETE FROM %s %s", poller->from, rows);
    return arena_format(poller->arena, "UPDATE %s SET %s %s RETURNING %s", poller->from,
                        sql_fragment(poller->arena, with_reason_as_parameter(poller->arena, action)), rows,
                        poller->pending);
}

const struct param *poll_settle_params(struct arena *arena, struct settlements group)
{
    struct settlement first =
        group.count > 0 ? *group.items : (struct settlement){ .event = &(struct event){ .locked = true } };
    struct array_param ctids = array_param_new(arena, TYPE_TID_ARRAY, TYPE_TID, group.count,
                                               group.count * ref_ctid(&first.event->ref).size);
    array_foreach(each, group.items, group.count)
        array_param_add(&ctids, ref_ctid(&each->event->ref));
    struct param *params = arena_array(arena, struct param, 4);
    params[0] = ctids.param;
    params[1] = (struct param){ TYPE_OID, arena_copy(arena, ref_tableoid(&first.event->ref)) };
    params[2] = param_text(first.dead_error);
    return params;
}

static bool check_settled(const PGresult *result, struct settlements group, struct error *err)
{
    const char *key = group.items->dead_error ? "dead" : "sent";
    if (!result)
        return error_wrap(err, "`%s` failed", key);
    if (strtoul(PQcmdTuples((PGresult *)result), NULL, 10) != group.count)
        return error_set(err, FAULT_SETTLING, "a trigger or rule skipped `%s`, so the row is still pending",
                         key);
    for (int row = 0; row < PQntuples(result); row++)
        if (result_bool(result, row, 0))
            return error_set(err, FAULT_SETTLING, "`%s` leaves the row pending", key);
    array_foreach(each, group.items, group.count)
        each->is_done = true;
    return true;
}

static bool settle_together(struct poller *poller, struct settlements group, struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    const char *sql = group.items->dead_error ? poller->dead_sql : poller->sent_sql;
    scoped(PGresult) result = pg_query(poller->pg, sql, poll_settle_params(arena, group), err);
    return check_settled(result, group, err);
}

static struct settlements part_of(struct settlements list, size_t from, size_t to)
{
    return (struct settlements){ list.items + from, to - from };
}

static bool settle_apart(struct poller *poller, struct arena *arena, struct settlements group,
                         struct error *err)
{
    /* What is left over has its receipts, and comes again. */
    if (poller->pg->deadline - clock_now() < poller->pg->timeout / 5)
        return true;

    pg_savepoint(poller->pg);
    bool settled = settle_together(poller, group, err);
    pg_savepoint_end(poller->pg, settled);
    if (settled)
        return true;
    /* A trigger may wait for ever on one row, so a timeout is not taken for an outage. */
    bool timed_out = pg_error_is(err, SQLSTATE_QUERY_CANCELED) && !poller->pg->broken;
    if (err->kind == FAULT_OUTBOX || (err->kind == FAULT_OUTAGE && !timed_out))
        return false;
    if (group.count == 1 || timed_out) {
        array_foreach(each, group.items, group.count)
            each->refusal = arena_format(arena, "%s", err->message);
        return true;
    }
    size_t half = group.count / 2;
    return settle_apart(poller, arena, part_of(group, 0, half), err) &&
           settle_apart(poller, arena, part_of(group, half, group.count), err);
}

static int compare_groups(const void *first, const void *second)
{
    const struct settlement *a = first;
    const struct settlement *b = second;
    return (a->event->locked - b->event->locked ?: !a->dead_error - !b->dead_error)
               ?: memcmp(a->event->ref.table, b->event->ref.table, sizeof a->event->ref.table)
               ?: strcmp(a->dead_error ?: "", b->dead_error ?: "");
}

/*
 * A savepoint would turn each row's lock into a multixact, so the first try goes without. If it fails, the
 * rows come back as retries, and are then settled apart from those that refuse.
 */
static bool settle_all(struct poller *poller, struct arena *arena, struct settlements all, struct error *err)
{
    bool apart = false;
    array_foreach(each, all.items, all.count)
        apart |= each->is_retry;
    if (apart)
        pg_queue(poller->pg, "SET CONSTRAINTS ALL IMMEDIATE", NULL);

    qsort(all.items, all.count, sizeof *all.items, compare_groups);
    for (size_t from = 0, to = 0; from < all.count; from = to) {
        while (to < all.count && compare_groups(&all.items[from], &all.items[to]) == 0)
            to++;
        struct settlements group = part_of(all, from, to);
        if (group.items->event->locked &&
            !(apart ? settle_apart(poller, arena, group, err) : settle_together(poller, group, err)))
            return false;
    }
    return true;
}

static bool learn_xid(struct poller *poller, struct error *err)
{
    if (poller->xid)
        return true;
    scoped(PGresult) xid = pg_query(poller->pg, "SELECT pg_current_xact_id()::text::int8", NULL, err);
    poller->xid = xid ? (uint64_t)result_int(xid, 0, 0) : 0;
    return xid != NULL;
}

/* Rolling back rewrites the cmin that breaks ties, and frees rows that Kafka has for any relay that polls. */
static bool may_roll_back(const struct poller *poller)
{
    return !poller->order_has_ties && poller->ownership.held;
}

bool poll_settle_ahead(struct poller *poller, struct batch *batch, struct error *err)
{
    bool worthwhile = poller->went_well && may_roll_back(poller) && batch->count >= SMALLEST_AHEAD;
    poller->went_well = poller->settling_ahead = false;
    poller->xid = 0;
    if (!worthwhile)
        return true;
    struct settlements all = { arena_array(batch->arena, struct settlement, batch->count), 0 };
    batch_foreach(event, batch) {
        all.items[all.count].event = event;
        if (!event->locked || !event_is_sound(event) ||
            compare_groups(&all.items[all.count++], all.items) != 0)
            return true;
    }
    if (poller->config->delivery == DELIVERY_EXACTLY_ONCE && !learn_xid(poller, err))
        return false;
    pg_queue(poller->pg, poller->sent_sql, poll_settle_params(batch->arena, all));
    pg_send(poller->pg);
    poller->settling_ahead = true;
    return true;
}

static bool are_all_sent(const struct batch *batch, struct settlements settlements)
{
    array_foreach(each, settlements.items, settlements.count)
        if (each->dead_error || each->is_retry)
            return false;
    return settlements.count == batch->count;
}

/* Unless every row has reached its topic, undoes what was done ahead, and locks again those that Kafka has.
 */
static bool check_ahead(struct poller *poller, struct batch *batch, struct settlements settlements,
                        struct error *err)
{
    if (!poller->settling_ahead || are_all_sent(batch, settlements))
        return true;
    poller->settling_ahead = false;
    poller->xid = 0;
    pg_rollback(poller->pg);
    batch_foreach(event, batch)
        event->locked = false;
    pg_begin(poller->pg);
    poller->pg->finishing = true;
    struct selection events = { arena_array(batch->arena, struct event *, settlements.count), 0 };
    array_foreach(each, settlements.items, settlements.count)
        events.events[events.count++] = each->event;
    return poller->source.lock(&poller->source, batch, events, err);
}

bool poll_prepare_settle(struct source *source, struct batch *batch, struct settlements settlements,
                         uint64_t *xid, struct error *err)
{
    struct poller *poller = poller_of(source);
    bool prepared = check_ahead(poller, batch, settlements, err) && learn_xid(poller, err);
    *xid = poller->xid;
    return prepared;
}

static bool settle_uncommitted(struct poller *poller, struct batch *batch, struct settlements settlements,
                               struct error *err)
{
    if (!check_ahead(poller, batch, settlements, err))
        return false;
    if (!poller->settling_ahead)
        return settle_all(poller, batch->arena, settlements, err);
    scoped(PGresult) result = pg_receive(poller->pg, err);
    return check_settled(result, settlements, err);
}

/* A marker says that all its rows are settled if their transaction commits, so one that lacks any must not.
 */
static bool undo_if_partial(struct poller *poller, struct settlements settlements)
{
    bool is_partial = false;
    array_foreach(each, settlements.items, settlements.count)
        is_partial |= !each->is_done && each->event->locked;
    if (!is_partial || poller->config->delivery != DELIVERY_EXACTLY_ONCE)
        return false;
    pg_rollback(poller->pg);
    array_foreach(each, settlements.items, settlements.count) {
        if (!each->is_done && !each->refusal)
            each->refusal = "there was no time left to settle it";
        each->is_done = false;
    }
    return true;
}

bool poll_settle(struct source *source, struct batch *batch, struct settlements settlements,
                 struct error *err)
{
    struct poller *poller = poller_of(source);
    poller->went_well = are_all_sent(batch, settlements);
    if (settle_uncommitted(poller, batch, settlements, err) &&
        (undo_if_partial(poller, settlements) || pg_commit(poller->pg, err)))
        return true;
    poller->went_well = poller->caught_up = false;
    pg_rollback(poller->pg);
    if (err->kind == FAULT_ROW)
        err->kind = FAULT_SETTLING;
    return error_wrap(err, "settling rows");
}

/* A server that has lost the transaction in a failover may not have reached its id yet. */
bool poll_has_committed(struct source *source, uint64_t xid, bool *has_committed, struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    scoped(PGresult) status =
        pg_query(poller_of(source)->pg,
                 "SELECT CASE WHEN xid < pg_snapshot_xmax(pg_current_snapshot()) "
                 "THEN coalesce(pg_xact_status(xid) = 'committed', true) ELSE false END "
                 "FROM CAST($1::text AS xid8) AS xid",
                 PARAMS(param_int8(arena, (int64_t)xid)), err);
    *has_committed = status && result_bool(status, 0, 0);
    return status != NULL;
}

static bool prepare(struct poller *poller, struct setting action, const char **sql, struct error *err)
{
    *sql = settle_sql(poller, action.text);
    /* EXPLAIN checks names and privileges, and fires no statement's trigger. */
    scoped(PGresult) plan = pg_query(poller->pg, arena_format(poller->arena, "EXPLAIN %s", *sql),
                                     poll_settle_params(poller->arena, (struct settlements){ 0 }), err);
    if (!plan && pg_error_is(err, SQLSTATE_NO_PRIVILEGE) && strcmp(action.text, "delete") != 0)
        error_hint(err, "for each column that it sets: GRANT UPDATE (COLUMN) ON %s TO %s",
                   poller->mapping->table->sql,
                   pg_quote_name(poller->pg, poller->arena, PQuser(poller->pg->conn)));
    return plan || mapping_blame(poller->mapping->table, action.where, err);
}

bool poll_plan_settling(struct poller *poller, struct error *err)
{
    return prepare(poller, poller->config->sent, &poller->sent_sql, err) &&
           prepare(poller, poller->config->dead, &poller->dead_sql, err);
}
