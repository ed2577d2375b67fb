/*
 * There are two ways to claim. The quick one locks the first rows and computes their records in one
 * statement, and fails rather than skip a locked row, which would let a later row of that key go first. The
 * careful one lists the rows, computes them apart from any that fail, and leaves it to the relay to lock
 * those that can go.
 */
#include "source/poll_claim.h"

#include <sys/param.h>

#include "source/refs.h"

#define STAY_CAREFUL (2 * SECOND)

enum {
    SMALLEST_LIMIT = 32,
    LIMIT_GROWTH = 8,
    SEARCH_PAGE = 1000,
};

/* Held rows are left out in SQL, or they would fill every batch. CASE keeps values from rows that may fail
 * them. */
static const char *not_held(const struct poller *poller, struct arena *arena, const struct claim *claim)
{
    const char *topic = mapping_bytes_sql(poller->mapping, arena, ROLE_TOPIC);
    const char *key = mapping_bytes_sql(poller->mapping, arena, ROLE_KEY);
    const char *cases = "";
    if (claim->topics.count > 0)
        cases = arena_format(arena, "WHEN %s = ANY($5) THEN false ", topic);
    if (claim->keys.count > 0 && key)
        cases = arena_format(arena, "%sWHEN %s || ' '::bytea || %s = ANY($6) THEN false ", cases, topic, key);
    if (claim->trial_rows.count > 0 && *cases)
        cases = arena_format(arena, "WHEN " REF_BYTES " = ANY($4) THEN true %s", cases);
    if (claim->rows.count > 0)
        cases = arena_format(arena, "WHEN " REF_BYTES " = ANY($3) THEN false %s", cases);
    return *cases ? arena_format(arena, "AND CASE WHEN %s IS NOT TRUE THEN false %sELSE true END",
                                 poller->pending, cases)
                  : "";
}

static const char *first_rows(const struct poller *poller, struct arena *arena, const struct claim *claim,
                              const char *columns)
{
    return arena_format(arena, "SELECT %s FROM %s WHERE %s %s %s LIMIT $2", columns, poller->from,
                        poller->pending, not_held(poller, arena, claim), poller->order_sql);
}

static size_t inline_bytes(const struct poller *poller)
{
    return MIN(poller->config->batch_bytes / MAX(poller->limit, 1), poller->config->max_event_bytes);
}

static PGresult *run(struct poller *poller, const char *sql, const struct claim *claim, size_t limit,
                     struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    return pg_query(poller->pg, sql,
                    PARAMS(param_int8(arena, (int64_t)inline_bytes(poller)),
                           param_int8(arena, (int64_t)limit), param_bytea_array(arena, claim->rows),
                           param_bytea_array(arena, claim->trial_rows),
                           param_bytea_array(arena, claim->topics), param_bytea_array(arena, claim->keys)),
                    err);
}

static const char *quick_sql(const struct poller *poller, struct arena *arena, const struct claim *claim)
{
    const char *columns = arena_format(arena, REF_SELECT ", %s", poller->mapping->carried);
    const char *rows = arena_format(arena, "%s FOR UPDATE %s", first_rows(poller, arena, claim, columns),
                                    poller->config->ordering == ORDERING_KEY ? "NOWAIT" : "SKIP LOCKED");
    return mapping_select(poller->mapping, arena, REF_COLUMNS, rows, NULL);
}

static struct computation list_events(struct poller *poller, const PGresult *rows, struct batch *batch)
{
    batch_reserve(batch, (size_t)PQntuples(rows));
    batch->exhaustive = batch->count < poller->limit;
    batch_foreach(event, batch)
        event->ref = ref_read(rows, (int)(event - batch->events));
    return computation_start(poller->pg, poller->mapping, poller->supply, batch, inline_bytes(poller));
}

static bool claim_quickly(struct poller *poller, const struct claim *claim, struct batch *batch,
                          struct error *err)
{
    PGresult *rows = run(poller, quick_sql(poller, batch->arena, claim), claim, poller->limit, err);
    if (!rows) {
        /* The empty batch has the relay come straight back. */
        poller->careful_until = clock_now() + STAY_CAREFUL;
        return err->kind == FAULT_ROW || pg_error_is(err, SQLSTATE_LOCK_NOT_AVAILABLE);
    }
    result_keep(batch->arena, rows);
    struct computation computation = list_events(poller, rows, batch);
    batch_foreach(event, batch) {
        event->locked = true;
        compute_from_result(&computation, event, rows, (int)(event - batch->events), REF_COLUMN_COUNT);
    }
    return compute_large(&computation, err);
}

static bool lacks_route(const struct event *event)
{
    return event->uncomputable && event->outcome == OUTCOME_BAD &&
           (!event->record.topic.data || !event->record.key.data);
}

static bool search_page(struct poller *poller, const PGresult *rows, struct batch *batch, struct error *err)
{
    scoped_struct(batch) page = batch_new();
    list_events(poller, rows, page);
    struct computation computation = computation_start(poller->pg, poller->mapping, poller->supply, page, 0);
    if (!compute_small(&computation, err))
        return false;

    struct selection found = batch_select(page, lacks_route);
    batch_reserve(batch, found.count);
    for (size_t i = 0; i < found.count; i++)
        batch->events[i].ref = found.events[i]->ref;
    return true;
}

/* A row whose topic or key fails breaks the condition that leaves held keys out, until it is held itself. */
static bool claim_unroutable(struct poller *poller, const struct claim *claim, struct batch *batch,
                             struct error *err)
{
    struct claim by_row = { .rows = claim->rows };
    const char *declare = arena_format(batch->arena, "DECLARE search CURSOR FOR %s",
                                       first_rows(poller, batch->arena, &by_row, REF_SELECT));
    const char *fetch = arena_format(batch->arena, "FETCH %d FROM search", SEARCH_PAGE);
    scoped(PGresult) declared = run(poller, declare, &by_row, INT64_MAX, err);
    if (!declared)
        return false;

    struct error cause = *err;
    while (batch->count == 0) {
        scoped(PGresult) rows = pg_query(poller->pg, fetch, NULL, err);
        if (rows && PQntuples(rows) == 0)
            *err = cause;
        if (!rows || PQntuples(rows) == 0 || !search_page(poller, rows, batch, err))
            return false;
    }
    struct computation computation = computation_start(poller->pg, poller->mapping, poller->supply, batch, 0);
    if (!compute_small(&computation, err))
        return false;
    /* Any that computes after all was taken out of its turn. */
    batch_foreach(event, batch)
        if (!lacks_route(event))
            batch->count = (size_t)(event - batch->events);
    return true;
}

static bool claim_carefully(struct poller *poller, const struct claim *claim, struct batch *batch,
                            struct error *err)
{
    pg_savepoint(poller->pg);
    scoped(PGresult) rows =
        run(poller, first_rows(poller, batch->arena, claim, REF_SELECT), claim, poller->limit, err);
    pg_savepoint_end(poller->pg, rows != NULL);
    if (!rows)
        return err->kind == FAULT_ROW && claim_unroutable(poller, claim, batch, err);
    struct computation computation = list_events(poller, rows, batch);
    return compute_small(&computation, err) && compute_large(&computation, err);
}

/* Rows cannot be measured without being computed, so the limit grows with the backlog and shrinks with their
 * size. */
static void adapt_limit(struct poller *poller, const struct batch *batch)
{
    size_t bytes = 0;
    batch_foreach(event, batch)
        bytes += event->record.payload.size + event->record.key.size;
    size_t limit = MIN(MAX(batch->count * LIMIT_GROWTH, SMALLEST_LIMIT), poller->config->batch_size);
    if (bytes > 0)
        limit = MIN(limit, MAX(poller->config->batch_bytes * batch->count / bytes, 1));
    poller->limit = limit;
}

static bool holds_every_row(const struct poller *poller, const struct claim *claim)
{
    return claim->topics.count > 0 && !mapping_part(poller->mapping, ROLE_TOPIC)->sql;
}

bool poll_claim(struct source *source, const struct claim *claim, struct batch *batch, struct error *err)
{
    struct poller *poller = poller_of(source);
    if (holds_every_row(poller, claim)) {
        batch->exhaustive = true;
        return true;
    }

    pg_begin(poller->pg);
    bool careful = claim->unlocked || clock_now() < poller->careful_until;
    if (!(careful ? claim_carefully : claim_quickly)(poller, claim, batch, err)) {
        if (pg_error_is(err, SQLSTATE_QUERY_CANCELED))
            poller->limit = MAX(poller->limit / LIMIT_GROWTH / 2, 1);
        pg_rollback(poller->pg);
        /* Failures of values were told apart above, so one that is left is the condition's. */
        return err->kind == FAULT_ROW
                   ? mapping_blame(poller->mapping->table, poller->config->pending.where, err)
                   : error_wrap(err, "claiming rows");
    }
    batch_foreach(event, batch)
        event->identity = ref_identify(poller->mapping, event);
    if (batch->count > 0 || batch->exhaustive)
        adapt_limit(poller, batch);
    poller->pg->finishing = true;
    return true;
}

bool poll_prepare_claim(struct poller *poller, struct error *err)
{
    const struct outbox_config *config = poller->config;
    const struct table *table = poller->mapping->table;
    const char *condition =
        arena_format(poller->arena, "SELECT FROM %s WHERE %s LIMIT 0", poller->from, poller->pending);
    if (!pg_execute(poller->pg, condition, NULL, err))
        return mapping_blame(table, config->pending.where, err);

    poller->limit = MIN(SMALLEST_LIMIT, config->batch_size);
    struct claim everything = { 0 };
    scoped(PGresult) none = run(poller, quick_sql(poller, poller->arena, &everything), &everything, 0, err);
    return none || mapping_blame(table, config->table.where, err);
}
