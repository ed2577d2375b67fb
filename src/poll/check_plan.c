
#include "poll/check.h"

/* Whether SQL as the planner prints it could go in an index's condition. It errs towards no. */
static const char is_immutable_sql[] =
    "SELECT $1 !~ '\\m(CURRENT_[A-Z]+|LOCALTIME|LOCALTIMESTAMP|SESSION_USER|SubPlan|InitPlan)\\M|\\$\\d' AND "
    "NOT EXISTS ("
    "    SELECT FROM regexp_matches($1, '(\\w+)\"?\\(', 'g') AS call "
    "    JOIN pg_proc ON proname = call[1] WHERE provolatile <> 'i')";

static const char is_partial_sql[] =
    "SELECT " LEAVES_SQL "AND EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indpred IS NOT NULL "
    "    AND (SELECT relname::text FROM pg_class WHERE oid = indexrelid) = $2)";

/* The leaves without index $2. CONCURRENTLY is refused on a partitioned table, and children inherit none. */
static const char unindexed_sql[] =
    LEAF_NAMES_SQL "AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisvalid AND "
                   "  translate(split_part(pg_get_indexdef(indexrelid), ' USING btree', 2), '()\" ', '') = "
                   "  translate($2, '()\" ', '')) ORDER BY 1";

struct cost {
    bool sorts;  /* every pending row, for each batch */
    bool sifts;  /* reads rows that are not pending */
    double rows; /* read, if the plan was run */
    const char *index;
    const char *filter;
};

static const char *member(const json_t *node, const char *name)
{
    return json_string_value(json_object_get(node, name));
}

static double number(const json_t *node, const char *name)
{
    return json_number_value(json_object_get(node, name));
}

static bool is_partial(struct inspection *in, const char *index)
{
    const PGresult *found = inspection_ask(in, "reading indexes", is_partial_sql,
                                           PARAMS(in->mapping->table->oid, param_text(index)));
    return found && PQntuples(found) > 0;
}

static void add_node(struct inspection *in, const json_t *node, struct cost *cost)
{
    const char *role = member(node, "Parent Relationship") ?: "";
    if (strcmp(role, "SubPlan") == 0 || strcmp(role, "InitPlan") == 0)
        return;
    cost->sorts |= strcmp(member(node, "Node Type") ?: "", "Sort") == 0;
    if (member(node, "Relation Name")) {
        const char *index = member(node, "Index Name");
        const char *filter = member(node, "Filter");
        bool narrowed =
            member(node, "Index Cond") || member(node, "Recheck Cond") || (index && is_partial(in, index));
        cost->sifts |= filter && !narrowed;
        cost->rows += (number(node, "Actual Rows") + number(node, "Rows Removed by Filter")) *
                      number(node, "Actual Loops");
        cost->index = cost->index ?: arena_copy(in->arena, slice_of(index)).data;
        cost->filter = cost->filter ?: arena_copy(in->arena, slice_of(filter)).data;
    }
    const json_t *children = json_object_get(node, "Plans");
    for (size_t i = 0; i < json_array_size(children); i++)
        add_node(in, json_array_get(children, i), cost);
}

/* `without` is a statement that switches some kind of plan off, or NULL. */
static bool explain(struct inspection *in, bool run, const char *without, struct cost *cost,
                    struct error *err)
{
    pg_begin(in->pg);
    if (without)
        pg_queue(in->pg, without, NULL);
    const char *sql = arena_format(
        in->arena, "EXPLAIN (FORMAT JSON%s) SELECT ctid FROM %s WHERE %s %s LIMIT %u",
        run ? ", ANALYZE, TIMING OFF" : "", in->from, in->unsent, in->order_sql, in->config->batch_size);
    const PGresult *result = inspection_try(in, sql, NULL, err);
    if (!result)
        return false;
    scoped(json_t) plans = json_loads(result_text(result, 0, 0), JSON_DECODE_INT_AS_REAL, NULL);
    if (!plans)
        return error_set(err, FAULT_OUTBOX, "PostgreSQL's plan is not JSON");
    *cost = (struct cost){ 0 };
    add_node(in, json_object_get(json_array_get(plans, 0), "Plan"), cost);
    return true;
}

/* The length of the first term of "a AND b AND …". The planner brackets every compound term. */
static size_t term_length(const char *terms)
{
    char quote = '\0';
    int depth = 0;
    const char *c = terms;
    for (; *c && (quote || depth > 0 || strncmp(c, " AND ", strlen(" AND ")) != 0); c++) {
        if (*c == quote)
            quote = '\0';
        else if (!quote && (*c == '\'' || *c == '"'))
            quote = *c;
        else if (!quote)
            depth += (*c == '(') - (*c == ')');
    }
    return (size_t)(c - terms);
}

/* " WHERE" and the part of `pending` that an index may have, which leaves out `available_at <= now()`. */
static const char *index_condition(struct inspection *in)
{
    struct cost plain = { 0 };
    struct error err;
    const char *no_indexes =
        "SELECT set_config('enable_indexscan', 'off', true), set_config('enable_seqscan', 'on', true)";
    if (!explain(in, false, no_indexes, &plain, &err) || !plain.filter)
        return "";

    size_t size = strlen(plain.filter);
    bool bracketed = plain.filter[0] == '(' && plain.filter[size - 1] == ')';
    const char *terms =
        bracketed ? arena_format(in->arena, "%.*s", (int)size - 2, plain.filter + 1) : plain.filter;
    const char *condition = "";
    while (*terms) {
        const char *term = arena_copy(in->arena, (struct slice){ terms, term_length(terms) }).data;
        const PGresult *immutable = inspection_try(in, is_immutable_sql, PARAMS(param_text(term)), &err);
        if (immutable && result_bool(immutable, 0, 0))
            condition = arena_format(in->arena, "%s %s %s", condition, *condition ? "AND" : "WHERE", term);
        terms += strlen(term);
        terms += *terms ? strlen(" AND ") : 0;
    }
    return condition;
}

static void suggest_claim_index(struct inspection *in)
{
    const char *columns = in->order->count > 0 ? columns_sql(in->arena, *in->order, "") : "(true)";
    const char *index = arena_format(in->arena, "(%s)%s", columns, index_condition(in));
    const PGresult *tables = inspection_ask(in, "reading indexes", unindexed_sql,
                                            PARAMS(in->mapping->table->oid, param_text(index)));
    for (int row = 0; tables && row < PQntuples(tables); row++)
        report_fix("CREATE INDEX CONCURRENTLY ON %s %s;", result_text(tables, row, 0), index);
}

/* Where sent rows are deleted, there are few others to sift out. */
static bool will_grow(const struct inspection *in, const struct cost *cost)
{
    return cost->sorts || (cost->sifts && !action_deletes(in->config->sent));
}

/* A few rows are quicker to sort than to look up, and yet the index may be there for when they are many. */
static bool has_index_in_reserve(struct inspection *in, struct cost *cost)
{
    struct error unimportant;
    return explain(in, false, "SET LOCAL enable_sort = off", cost, &unimportant) && !will_grow(in, cost);
}

void check_plan(struct inspection *in)
{
    struct cost cost = { 0 };
    struct error err;
    if (!explain(in, true, NULL, &cost, &err)) {
        bool too_slow = pg_error_is(&err, SQLSTATE_QUERY_CANCELED) && !err.is_blocked;
        error_wrap(&err, "trying a claim");
        report_error(in->report, &err);
        if (too_slow)
            suggest_claim_index(in);
        return;
    }

    const char *flaw = cost.sorts ? "sorts all pending rows" : "reads past the rows that are not pending";
    if (cost.rows >= LARGE_TABLE + in->config->batch_size ||
        (will_grow(in, &cost) && in->backlog >= LARGE_TABLE) || (cost.sifts && cost.rows >= LARGE_TABLE)) {
        report_finding(in->report, VERDICT_PROBLEM,
                       "the table is large and has no usable index: each poll %s", flaw);
        suggest_claim_index(in);
    } else if (will_grow(in, &cost) && !has_index_in_reserve(in, &cost)) {
        report_finding(in->report, VERDICT_WARNING, "each poll %s, which will be slow once they are many",
                       flaw);
        suggest_claim_index(in);
    } else {
        report_finding(in->report, VERDICT_OK, "a claim reads few rows beyond its batch%s%s",
                       cost.index ? ", through index " : "", cost.index ?: "");
    }
}
