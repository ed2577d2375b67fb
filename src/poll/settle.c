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

const struct param *poll_settle_params(struct arena *arena, struct selection events)
{
    static const struct event none = { .reason = "" };
    const struct event *first = events.count > 0 ? events.events[0] : &none;
    struct array_param places = array_param_new(arena, TYPE_TID_ARRAY, TYPE_TID, events.count,
                                                events.count * ref_place(&first->ref).size);
    array_foreach(event, events.events, events.count)
        array_param_add(&places, ref_place(&(*event)->ref));
    struct param *params = arena_array(arena, struct param, 4);
    params[0] = places.param;
    params[1] = (struct param){ TYPE_OID, ref_partition(&first->ref) };
    params[2] = param_text(event_full_reason(first));
    return params;
}

static bool check_settled(const PGresult *result, struct selection events, struct error *err)
{
    const char *key = events.events[0]->outcome == OUTCOME_DEAD ? "dead" : "sent";
    if (!result)
        return error_wrap(err, "`%s` failed", key);
    if (strtoul(PQcmdTuples((PGresult *)result), NULL, 10) != events.count)
        return error_set(err, FAULT_SETTLING, "a trigger or rule skipped `%s`, so the row is still pending",
                         key);
    for (int row = 0; row < PQntuples(result); row++)
        if (result_bool(result, row, 0))
            return error_set(err, FAULT_SETTLING, "`%s` leaves the row pending", key);
    return true;
}

static bool settle_together(struct poller *poller, struct selection events, struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    const char *sql = events.events[0]->outcome == OUTCOME_DEAD ? poller->dead_sql : poller->sent_sql;
    scoped(PGresult) result = pg_query(poller->pg, sql, poll_settle_params(arena, events), err);
    return check_settled(result, events, err);
}

static void mark(struct selection events, enum settling settling)
{
    array_foreach(event, events.events, events.count)
        (*event)->settling = settling;
}

static bool settle_apart(struct poller *poller, struct batch *batch, struct selection events,
                         struct error *err)
{
    /* What is left over has its receipts, and comes again. */
    if (poller->pg->deadline - clock_now() < poller->pg->timeout / 5)
        return true;

    pg_savepoint(poller->pg);
    bool settled = settle_together(poller, events, err);
    pg_savepoint_end(poller->pg, settled);
    if (settled) {
        mark(events, SETTLING_DONE);
        return true;
    }
    /* A trigger may wait for ever on one row, so a timeout is not taken for an outage. */
    bool timed_out = pg_error_is(err, SQLSTATE_QUERY_CANCELED) && !poller->pg->broken;
    if (err->kind == FAULT_OUTBOX || (err->kind == FAULT_OUTAGE && !timed_out))
        return false;
    if (events.count == 1 || timed_out) {
        array_foreach(event, events.events, events.count)
            (*event)->settling_error = arena_format(batch->arena, "%s", err->message);
        mark(events, SETTLING_REFUSED);
        return true;
    }
    size_t half = events.count / 2;
    return settle_apart(poller, batch, selection_part(events, 0, half), err) &&
           settle_apart(poller, batch, selection_part(events, half, events.count), err);
}

static int compare_groups(const struct event *a, const struct event *b)
{
    struct slice partition = ref_partition(&a->ref);
    return (int)a->outcome - (int)b->outcome ?: memcmp(partition.data, ref_partition(&b->ref).data, partition.size)
                                             ?: strcmp(event_full_reason(a) ?: "", event_full_reason(b) ?: "");
}

static int compare_pointed_to(const void *a, const void *b)
{
    return compare_groups(*(struct event *const *)a, *(struct event *const *)b);
}

/*
 * A savepoint would turn each row's lock into a multixact, so the first try goes without. If it fails, the
 * rows come back as resumed, and are then settled apart from those that refuse.
 */
static bool settle_all(struct poller *poller, struct batch *batch, struct selection all, struct error *err)
{
    bool apart = false;
    array_foreach(event, all.events, all.count)
        apart |= (*event)->resumed;
    if (apart)
        pg_queue(poller->pg, "SET CONSTRAINTS ALL IMMEDIATE", NULL);

    qsort((void *)all.events, all.count, sizeof(struct event *), compare_pointed_to);
    for (size_t from = 0, to = 0; from < all.count; from = to) {
        while (to < all.count && compare_groups(all.events[from], all.events[to]) == 0)
            to++;
        struct selection group = selection_part(all, from, to);
        if (!(apart ? settle_apart(poller, batch, group, err) : settle_together(poller, group, err)))
            return false;
    }
    if (!apart)
        mark(all, SETTLING_DONE);
    return true;
}

/* Rolling back rewrites the cmin that breaks ties, and frees rows that Kafka has for any relay that polls. */
static bool may_roll_back(const struct poller *poller)
{
    return !poller->order_has_ties && poller->ownership.held;
}

void poll_settle_ahead(struct poller *poller, struct batch *batch)
{
    bool worthwhile = poller->went_well && may_roll_back(poller) && batch->count >= SMALLEST_AHEAD;
    poller->went_well = poller->settling_ahead = false;
    struct selection all = worthwhile ? batch_select(batch, event_is_pending) : (struct selection){ 0 };
    if (all.count < batch->count || all.count == 0)
        return;
    array_foreach(event, all.events, all.count)
        if (!(*event)->locked || compare_groups(*event, all.events[0]) != 0)
            return;
    pg_queue(poller->pg, poller->sent_sql, poll_settle_params(batch->arena, all));
    pg_send(poller->pg);
    poller->settling_ahead = true;
}

static bool is_delivered(const struct event *event)
{
    return event->outcome == OUTCOME_DELIVERED;
}

/* Not every row has reached its topic: undoes what was done ahead, and locks again those that have. */
static bool start_again(struct poller *poller, struct batch *batch, struct error *err)
{
    pg_rollback(poller->pg);
    batch_foreach(event, batch)
        event->locked = false;
    pg_begin(poller->pg);
    poller->pg->finishing = true;
    return poller->source.lock(&poller->source, batch, batch_select(batch, event_is_confirmed), err);
}

static bool settle_uncommitted(struct poller *poller, struct batch *batch, struct error *err)
{
    struct selection delivered = batch_select(batch, is_delivered);
    poller->went_well =
        batch_select(batch, event_is_fresh).count == batch->count && delivered.count == batch->count;
    if (poller->settling_ahead && delivered.count == batch->count) {
        scoped(PGresult) result = pg_receive(poller->pg, err);
        mark(delivered, SETTLING_DONE);
        return check_settled(result, delivered, err);
    }
    return (!poller->settling_ahead || start_again(poller, batch, err)) &&
           settle_all(poller, batch, batch_select(batch, event_can_settle), err);
}

bool poll_settle(struct source *source, struct batch *batch, struct error *err)
{
    struct poller *poller = poller_of(source);
    if (settle_uncommitted(poller, batch, err) && pg_commit(poller->pg, err))
        return true;
    poller->went_well = poller->caught_up = false;
    pg_rollback(poller->pg);
    mark(batch_select(batch, event_is_confirmed), SETTLING_NOT_DONE);
    if (err->kind == FAULT_ROW)
        err->kind = FAULT_SETTLING;
    return error_wrap(err, "settling rows");
}

static bool prepare(struct poller *poller, struct setting action, const char **sql, struct error *err)
{
    *sql = settle_sql(poller, action.text);
    /* EXPLAIN checks names and privileges, and fires no statement's trigger. */
    scoped(PGresult) plan = pg_query(poller->pg, arena_format(poller->arena, "EXPLAIN %s", *sql),
                                     poll_settle_params(poller->arena, (struct selection){ 0 }), err);
    if (!plan && pg_error_is(err, SQLSTATE_NO_PRIVILEGE) && strcmp(action.text, "delete") != 0)
        error_hint(err, "for each column that it sets: GRANT UPDATE (COLUMN) ON %s TO %s",
                   poller->mapping->table->sql,
                   pg_quote_name(poller->pg, poller->arena, PQuser(poller->pg->conn)));
    return plan || mapping_blame(poller->mapping->table, action.where, err);
}

bool poll_prepare_settle(struct poller *poller, struct error *err)
{
    return prepare(poller, poller->config->sent, &poller->sent_sql, err) &&
           prepare(poller, poller->config->dead, &poller->dead_sql, err);
}
