/*
 * There are two ways to claim. The quick one locks the first rows and computes their records in one
 * statement, and fails rather than skip a locked row, which would let a later row of that key go first. The
 * careful one lists the rows, computes them apart from any that fail, and leaves it to the relay to lock
 * those that can go.
 */
#include "poll/claim.h"

#include <sys/param.h>

#include "poll/overlap.h"
#include "poll/rows.h"
#include "poll/settle.h"
#include "postgres/notifications.h"
#include "source/refs.h"

#define STAY_CAREFUL (2 * SECOND)
#define PLAN_LIFETIME (2 * SECOND)
#define SLOW_GLANCE (2 * MILLISECOND)

enum {
    LIMIT_CUT = 16, /* after a claim that ran out of time */
    SEARCH_PAGE = 1000,
    IDLE_AFTER = 10, /* empty claims */
};

static size_t inline_bytes(const struct poller *poller)
{
    return MIN(poller->byte_limit / MAX(poller->limit, 1), poller->config->max_event_bytes);
}

static PGresult *run(struct poller *poller, const char *sql, const struct claim *claim, size_t limit,
                     struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    return pg_query(poller->pg, sql, rows_params(arena, claim, inline_bytes(poller), limit), err);
}

static const char *quick_sql(const struct poller *poller, struct arena *arena, const struct claim *claim,
                             struct id_range ids)
{
    const char *columns = arena_format(arena, REF_SELECT ", %s", poller->mapping->carried);
    const char *rows =
        arena_format(arena, "%s FOR UPDATE %s", rows_select(poller, arena, claim, ids, columns),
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

static bool claim_quickly(struct poller *poller, const struct claim *claim, struct id_range ids,
                          struct batch *batch, struct error *err)
{
    PGresult *rows = run(poller, quick_sql(poller, batch->arena, claim, ids), claim, poller->limit, err);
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
    return event->uncomputable && event->flaw == FLAW_BAD &&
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
    const char *declare = arena_format(batch->arena, "DECLARE search CURSOR FOR %s",
                                       rows_select_unrouted(poller, batch->arena, claim, REF_SELECT));
    const char *fetch = arena_format(batch->arena, "FETCH %d FROM search", SEARCH_PAGE);
    scoped(PGresult) declared = run(poller, declare, claim, INT64_MAX, err);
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

static bool claim_carefully(struct poller *poller, const struct claim *claim, struct id_range ids,
                            struct batch *batch, struct error *err)
{
    pg_savepoint(poller->pg);
    scoped(PGresult) rows =
        run(poller, rows_select(poller, batch->arena, claim, ids, REF_SELECT), claim, poller->limit, err);
    pg_savepoint_end(poller->pg, rows != NULL);
    if (!rows)
        return false;
    struct computation computation = list_events(poller, rows, batch);
    return compute_small(&computation, err) && compute_large(&computation, err);
}

static bool claim_rows(struct poller *poller, const struct claim *claim, struct batch *batch,
                       struct error *err)
{
    struct id_range ids = ALL_IDS;
    if (!floor_before_claim(poller, claim, &ids.above, err))
        return false;
    usec_t start = clock_now();
    bool careful = claim->unlocked || start < poller->careful_until;
    if (!(careful ? claim_carefully : claim_quickly)(poller, claim, ids, batch, err))
        return err->kind == FAULT_ROW && claim_unroutable(poller, claim, batch, err);
    return floor_after_claim(poller, claim, batch, clock_now() - start, err);
}

/* ALTER COLUMN TYPE rewrites the table, and may change the text of its values. */
static bool note_rewrite(struct poller *poller, const struct batch *batch, struct error *err)
{
    if (batch->count == 0 ||
        memcmp(batch->events->ref.file, poller->printed_at.file, sizeof poller->printed_at.file) == 0)
        return true;
    if (!mapping_print(poller->pg, poller->mapping, &poller->mapping_print, err))
        return false;
    poller->printed_at = batch->events->ref;
    return true;
}

static bool holds_every_row(const struct poller *poller, const struct claim *claim)
{
    return claim->topics.count > 0 && !mapping_part(poller->mapping, ROLE_TOPIC)->sql;
}

/* An idle outbox is only glanced at, which takes one round trip and little planning. */
static bool is_still_empty(struct poller *poller)
{
    if (poller->empty_claims < IDLE_AFTER || !pg_has_session(poller->pg) || poller->floor.engaged)
        return false;
    struct error left_to_the_claim;
    usec_t start = clock_now();
    scoped(PGresult) first = pg_query(poller->pg, poller->glance_sql, NULL, &left_to_the_claim);
    /* Only claims find out that they need a floor. */
    if (clock_now() - start > SLOW_GLANCE)
        poller->empty_claims--;
    return first && PQntuples(first) == 0;
}

/*
 * Planning takes much of a small round, so plans are kept while the relay keeps up. A plan for an empty table
 * can be ruinous under a backlog, so the first sign of one drops them, and none grows old.
 */
static void keep_plans(struct poller *poller)
{
    if (!poller->caught_up || !pg_has_session(poller->pg)) {
        pg_forget_prepared(poller->pg);
        return;
    }
    if (clock_now() < poller->prepare_at)
        return;
    poller->prepare_at = clock_now() + PLAN_LIFETIME;

    scoped_struct(arena) arena = arena_new();
    const struct claim everything = { 0 };
    const struct settlements none = { 0 };
    const struct statement statements[] = {
        { poller->glance_sql, NULL },
        { poller->plain_claim_sql, rows_params(arena, &everything, 0, 0) },
        { poller->sent_sql, poll_settle_params(arena, none) },
    };
    /* This literal is read when the statement is parsed. */
    array_foreach(statement, statements, LENGTH(statements))
        if (strcasestr(statement->sql, "'now'"))
            return;
    pg_prepare(poller->pg, statements, LENGTH(statements));
}

bool poll_claim(struct source *source, const struct claim *claim, struct batch *batch, struct error *err)
{
    struct poller *poller = poller_of(source);
    pg_take_notifications(poller->pg); /* this claim sees what they announce */
    poller->byte_limit = compute_byte_limit(poller->config, batch);
    poller->limit = MIN(poller->limit, compute_row_limit(poller->config, batch));
    keep_plans(poller);
    if (holds_every_row(poller, claim) || is_still_empty(poller)) {
        batch->exhaustive = true;
        return true;
    }
    pg_begin(poller->pg);
    bool claimed = claim_rows(poller, claim, batch, err) && overlap_check(poller, batch, err) &&
                   note_rewrite(poller, batch, err) && flush_after_claim(poller, batch, err) &&
                   poll_settle_ahead(poller, batch, err);
    poller->caught_up = claimed && batch->exhaustive;
    source->glance_sql = poller->floor.engaged ? NULL : poller->glance_sql;
    if (!claimed) {
        if (pg_error_is(err, SQLSTATE_QUERY_CANCELED))
            poller->limit = MAX(poller->limit / LIMIT_CUT, 1);
        pg_rollback(poller->pg);
        /* Failures of values were told apart above, so one that is left is the condition's. */
        return err->kind == FAULT_ROW
                   ? mapping_blame(poller->mapping->table, poller->config->pending.where, err)
                   : error_wrap(err, "claiming rows");
    }
    bool empty = batch->count == 0 && claim->topics.count + claim->keys.count + claim->rows.count == 0;
    poller->empty_claims = empty ? MIN(poller->empty_claims + 1, IDLE_AFTER) : 0;
    batch_foreach(event, batch)
        event_identify(event, poller->mapping, poller->mapping_print);
    if (batch->count > 0 || batch->exhaustive)
        poller->limit = compute_next_limit(poller->config, batch);
    poller->pg->finishing = true;
    return true;
}

bool poll_prepare_claim(struct poller *poller, struct error *err)
{
    const struct outbox_config *config = poller->config;
    const struct table *table = poller->mapping->table;
    poller->glance_sql = arena_format(poller->arena, "SELECT FROM %s WHERE %s %s LIMIT 1", poller->from,
                                      poller->pending, poller->order_sql);
    const char *condition =
        arena_format(poller->arena, "SELECT FROM %s WHERE %s LIMIT 0", poller->from, poller->pending);
    if (!pg_execute(poller->pg, condition, NULL, err))
        return mapping_blame(table, config->pending.where, err);

    poller->limit = MIN(SMALLEST_LIMIT, config->batch_size);
    struct claim everything = { 0 };
    poller->plain_claim_sql = quick_sql(poller, poller->arena, &everything, ALL_IDS);
    scoped(PGresult) none = run(poller, poller->plain_claim_sql, &everything, 0, err);
    return none || mapping_blame(table, config->table.where, err);
}
