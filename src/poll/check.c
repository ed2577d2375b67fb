#include "poll/check.h"

#include <inttypes.h>

#include "poll/cleanup.h"
#include "poll/probe.h"

/* Runs the relay's own statement on one pending row. The caller rolls it back. */
static bool settle_one(struct inspection *in, const char *settle_sql, bool *tried, struct error *err)
{
    const char *pick = arena_format(
        in->arena, "SELECT ARRAY[ctid], tableoid FROM %s WHERE %s LIMIT 1 FOR UPDATE SKIP LOCKED", in->from,
        in->unsent);
    pg_queue(in->pg, "SET CONSTRAINTS ALL IMMEDIATE", NULL);
    scoped(PGresult) row = pg_query(in->pg, pick, NULL, err);
    *tried = row && PQntuples(row) > 0;
    if (!*tried)
        return row != NULL;

    scoped(PGresult) settled = pg_query(in->pg, settle_sql,
                                        PARAMS({ TYPE_TID_ARRAY, result_bytes(row, 0, 0) },
                                               { TYPE_OID, result_bytes(row, 0, 1) }, param_text("a trial")),
                                        err);
    if (!settled)
        return false;
    if (strcmp(PQcmdTuples(settled), "1") != 0)
        return error_set(err, FAULT_SETTLING, "a trigger or rule skips it, so the row stays pending");
    if (PQntuples(settled) == 0 || !result_bool(settled, 0, 0))
        return true;
    error_set(err, FAULT_SETTLING, "it leaves the row pending");
    return error_hint(err, "set a column that `pending` tests, or write delete");
}

static bool mentions(const char *sql, const struct column *column)
{
    return strcasestr(sql, column->name) || strstr(sql, column->sql);
}

static bool may_clear_pending(const struct inspection *in, struct setting action)
{
    struct columns columns = in->mapping->table->columns;
    array_foreach(column, columns.items, columns.count)
        if (mentions(action.text, *column) && mentions(in->config->pending.text, *column))
            return true;
    return action_deletes(action);
}

static void check_action(struct inspection *in, const char *key, struct setting action, const char *sql)
{
    struct error err;
    bool tried;
    pg_begin(in->pg);
    bool works = settle_one(in, sql, &tried, &err);
    pg_rollback(in->pg);
    if (!works) {
        error_wrap(&err, "%s", action.where);
        report_error(in->report, &err);
    } else if (tried) {
        report_finding(in->report, VERDICT_OK, "`%s` clears `pending` (tried on one row, and rolled back)",
                       key);
    } else if (may_clear_pending(in, action)) {
        report_finding(in->report, VERDICT_UNTRIED,
                       "whether `%s` clears `pending`, for want of a pending row", key);
    } else {
        /* A trigger or a generated column could still link the two. */
        bool hopeless = strcmp(in->config->pending.text, "true") == 0;
        report_finding(in->report, hopeless ? VERDICT_PROBLEM : VERDICT_WARNING,
                       "%s: it sets no column that `pending` tests", action.where);
        report_hint("set one, or write delete");
    }
}

static void check_settling(struct inspection *in)
{
    const struct poller *poller = poller_of(in->source);
    const struct outbox_config *config = in->config;
    check_action(in, "sent", config->sent, poller->sent_sql);
    if (strcmp(config->dead.text, config->sent.text) != 0)
        check_action(in, "dead", config->dead, poller->dead_sql);
}

static void check_cleanup_index(struct inspection *in, const struct column *column)
{
    const PGresult *tables = inspection_ask(in, "reading indexes", cleanup_unindexed_sql,
                                            PARAMS(in->mapping->table->oid, param_text(column->name)));
    if (!tables || PQntuples(tables) == 0 || inspection_count(in, "true", LARGE_TABLE) < LARGE_TABLE)
        return;
    report_finding(in->report, VERDICT_WARNING, "`cleanup` has no index on %s, and the table is large",
                   column->sql);
    for (int row = 0; row < PQntuples(tables); row++)
        report_fix(CLEANUP_INDEX ";", result_text(tables, row, 0), column->sql);
}

static void check_cleanup(struct inspection *in)
{
    const struct outbox_config *config = in->config;
    if (!config->cleanup.column.text)
        return;
    struct error err;
    const struct column *column = cleanup_column(in->mapping->table, in->arena, config, &err);
    if (!column) {
        report_error(in->report, &err);
        return;
    }

    const char *expired =
        arena_format(in->arena, "%s < now() - %" PRId64 MICROSECONDS_SQL " AND %s IS NOT TRUE", column->sql,
                     config->cleanup.after, in->unsent);
    int64_t count = inspection_count(in, expired, MOST_ROWS_READ);
    if (count < 0)
        report_finding(in->report, VERDICT_UNTRIED, "how many rows `cleanup` would delete");
    else
        report_finding(in->report, VERDICT_OK, "`cleanup` would delete %s%s now",
                       count == MOST_ROWS_READ ? "at least " : "", counted(in->arena, count, "row"));
    if (column_is_set_on_insert(column)) {
        report_finding(
            in->report, VERDICT_WARNING,
            "unsent rows have %s too: `cleanup` deletes any old row that is not pending, sent or not",
            column->sql);
        report_hint("that is safe only if every row is pending from its insert until it is sent");
    } else if (!mentions(config->sent.text, column)) {
        report_finding(in->report, VERDICT_WARNING,
                       "`sent` does not set %s, which `cleanup` takes for the time of sending", column->sql);
        report_hint("unless something else sets it, add to `sent`: %s = now()", column->sql);
    }
    check_cleanup_index(in, column);
}

static bool has_counter(const struct table *table)
{
    array_foreach(column, table->columns.items, table->columns.count)
        if ((*column)->counts_up)
            return true;
    return false;
}

static void suggest_counter(const struct table *table)
{
    report_hint(
        "for an exact order, add a counter, which rewrites the table, and set \"order_by: outbox_seq\"");
    report_fix("ALTER TABLE %s ADD outbox_seq bigint GENERATED ALWAYS AS IDENTITY;", table->sql);
}

static void check_ties(struct inspection *in, const char *key)
{
    const struct table *table = in->mapping->table;
    const char *columns = columns_sql(in->arena, *in->order, "");
    if (table_is_unique_on(table, *in->order) || has_counter(table)) {
        report_finding(in->report, VERDICT_OK, "rows go in the order of %s, and none can tie", columns);
        return;
    }
    int64_t ties = count_repeats(in, arena_format(in->arena, "%s, %s", key, columns));
    if (ties <= 0) {
        report_finding(in->report, ties == 0 ? VERDICT_OK : VERDICT_UNTRIED, "rows go in the order of %s%s",
                       columns, ties == 0 ? ", and no pending rows of one key tie" : "; whether any tie");
        return;
    }
    report_finding(in->report, VERDICT_WARNING,
                   "%s tied on %s with another of the same key; ties go in insertion order only as far as "
                   "PostgreSQL can tell",
                   counted(in->arena, ties, "pending row"), columns);
    suggest_counter(table);
}

static bool turns_clocks_back(struct inspection *in)
{
    struct error unimportant;
    const PGresult *offsets =
        inspection_try(in,
                       "SELECT DISTINCT extract(timezone FROM now() + months * interval '1 month') "
                       "FROM generate_series(0, 11) AS months",
                       NULL, &unimportant);
    return offsets && PQntuples(offsets) > 1;
}

static void check_order(struct inspection *in)
{
    if (in->config->ordering == ORDERING_NONE)
        return;
    const char *key = mapping_bytes_sql(in->mapping, in->arena, ROLE_KEY);
    const struct column *first = in->order->items[0];
    if (!key) {
        report_finding(in->report, VERDICT_WARNING, "records have no key, so they keep no order");
        report_hint("set `key` to what an event is about, or say \"ordering: none\"");
    } else if (first->type == TYPE_UUID) {
        report_finding(in->report, VERDICT_WARNING, "rows go in the order of %s, a uuid, which may be random",
                       first->sql);
        report_hint("unless these are of version 7, let `order_by` name a counter or the time of writing");
    } else if (first->uneven_sequence) {
        report_finding(in->report, VERDICT_WARNING, "rows go in the order of %s, which %s", first->sql,
                       first->uneven_sequence);
        suggest_counter(in->mapping->table);
    } else if (first->type == TYPE_TIMESTAMP && turns_clocks_back(in)) {
        report_finding(in->report, VERDICT_WARNING,
                       "rows go in the order of %s, whose hour repeats when the clocks go back", first->sql);
        suggest_counter(in->mapping->table);
    } else {
        check_ties(in, key);
    }
}

static void check_dead_rows(struct inspection *in)
{
    struct error advice;
    if (!probe_dead_rows(poller_of(in->source), &advice))
        return;
    report_finding(in->report, VERDICT_WARNING, "%s", advice.message);
    report_hint("%s", advice.hint);
}

static struct access access_for(const struct outbox_config *config)
{
    return (struct access){
        .direct_connection = config->delivery == DELIVERY_EXACTLY_ONCE ? "delivery: exactly_once"
                             : config->listen                          ? "listen"
                                                                       : NULL,
        .update = "locking rows needs",
        .delete = action_deletes(config->sent)   ? "`sent` needs"
                  : action_deletes(config->dead) ? "`dead` needs"
                  : config->cleanup.column.text  ? "`cleanup` needs"
                                                 : NULL,
    };
}

void poll_check(struct inspection *in)
{
    bool may_go_on = check_access(in, access_for(in->config));
    scoped_struct(pg) pg = in->pg;
    if (!may_go_on)
        return;
    struct error err;
    struct poller *poller = poller_open(in->config, NULL, &err);
    if (!poller) {
        report_error(in->report, &err);
        return;
    }
    scoped_struct(source) source = &poller->source;
    report_finding(in->report, VERDICT_OK, "PostgreSQL accepts all of the config's SQL");
    in->table = arena_copy(in->arena, slice_of(source->table)).data;
    in->cluster = arena_copy(in->arena, slice_of(source->cluster)).data;
    in->source = source;
    in->pg = poller->pg;
    in->mapping = poller->mapping;
    in->from = poller->from;
    in->unsent = poller->pending;
    in->unsent_key = "pending";
    in->order = &poller->order;
    in->order_sql = poller->order_sql;

    void (*const checks[])(struct inspection *) = {
        check_backlog, check_records,   check_plan,    check_dead_rows, check_settling,
        check_order,   check_event_ids, check_cleanup, check_leftovers,
    };
    for (size_t i = 0; i < LENGTH(checks) && !in->pg->broken; i++)
        checks[i](in);
}
