/* Each question is put for all neighbours at once, and again for each half only while the answer is yes. */
#include "poll/overlap.h"

#include "poll/poll.h"
#include "source/refs.h"
#include "source/tokens.h"

enum {
    SAMPLE_ROWS = 10000,
};

enum proof {
    PROOF_REFUSED,
    PROOF_NONE,
    PROOF_NO_ROW_CAN,
};

struct comparison {
    struct poller *poller;
    struct arena *arena;
    const char *ctids; /* SQL for the ctids of the rows in question */
    const struct param *params;
};

typedef bool question(const struct comparison *q, struct neighbours some);

static struct neighbours half(struct neighbours all, bool second)
{
    size_t middle = all.count / 2;
    return second ? (struct neighbours){ all.items + middle, all.count - middle }
                  : (struct neighbours){ all.items, middle };
}

static const struct neighbour *find(const struct comparison *q, question *ask, struct neighbours among)
{
    if (!among.items || among.count == 0 || !ask(q, among))
        return NULL;
    return among.count == 1 ? among.items : find(q, ask, half(among, false)) ?: find(q, ask, half(among, true));
}

static enum proof prove(const struct comparison *q, const char *first, const char *operator,
                        const char * second)
{
    struct error its_own;
    const char *sql = arena_format(q->arena, "EXPLAIN SELECT FROM %s WHERE %s %s %s", q->poller->from,
                                   first, operator, second);
    scoped(PGresult) plan = pg_try(q->poller->pg, sql, NULL, &its_own);
    if (!plan)
        return PROOF_REFUSED;
    return PQntuples(plan) <= 3 && strstr(result_text(plan, PQntuples(plan) - 1, 0), "One-Time Filter: false")
               ? PROOF_NO_ROW_CAN
               : PROOF_NONE;
}

static enum proof prove_apart(const struct comparison *q, struct neighbours some)
{
    return prove(q, q->poller->pending, "AND", neighbours_select(q->arena, some));
}

/* A neighbour whose condition is refused takes no rows. */
static void keep_possible(const struct comparison *q, struct neighbours some, struct neighbours *kept)
{
    enum proof proof = some.count > 0 ? prove_apart(q, some) : PROOF_NO_ROW_CAN;
    if (proof == PROOF_NONE) {
        array_foreach(neighbour, some.items, some.count)
            kept->items[kept->count++] = *neighbour;
    } else if (proof == PROOF_REFUSED && some.count > 1) {
        keep_possible(q, half(some, false), kept);
        keep_possible(q, half(some, true), kept);
    }
}

/* The planner reasons only about constants, of the very type that they are compared with. */
static const char *with_clock_stopped(struct arena *arena, const char *sql, const char *type)
{
    struct writer writer;
    FILE *out = writer_open(&writer);
    for (const struct token *token = tokens_of(arena, sql); token->text.size; token++) {
        bool is_call = token_is(token, "now") && token_is(token + 1, "(");
        if (!is_call && !token_is(token, "current_timestamp"))
            continue;
        fprintf(out, "%.*s %s '2100-01-01'", (int)(token->text.data - sql), sql, type);
        token += is_call ? 2 : 0;
        sql = token->text.data + token->text.size;
    }
    scoped(char) before = writer_close(&writer);
    return arena_format(arena, "%s%s", before, sql);
}

/* Then, whatever its `sent` is, a row that it has settled is not pending here either. */
static bool selects_all_of_ours(const struct comparison *q, struct neighbours some)
{
    static const char *const types[] = { "timestamptz", "timestamp" };
    const char *ours = q->poller->pending;
    const char *theirs = neighbours_select(q->arena, some);
    bool follows = false;
    array_foreach(neighbour, some.items, some.count)
        follows |= strcmp(neighbour->selects, ours) == 0;
    for (size_t i = 0; i < LENGTH(types) && !follows; i++)
        follows = prove(q, with_clock_stopped(q->arena, ours, types[i]), "AND NOT",
                        with_clock_stopped(q->arena, theirs, types[i])) == PROOF_NO_ROW_CAN;
    /* That proof also holds where theirs is NULL. */
    return follows && (some.count > 1 || prove_apart(q, some) == PROOF_NONE);
}

static bool mentions(const struct token *tokens, const struct column *column)
{
    for (; tokens->text.size; tokens++)
        if (tokens->name && strcmp(tokens->name, column->name) == 0)
            return true;
    return false;
}

static bool may_affect(const struct comparison *q, const char *sent, const char *pending)
{
    struct columns columns = q->poller->mapping->table->columns;
    const struct token *written = tokens_of(q->arena, sent);
    const struct token *read = tokens_of(q->arena, pending);
    array_foreach(column, columns.items, columns.count)
        if (mentions(written, *column) && mentions(read, *column))
            return true;
    return strcmp(sent, "delete") == 0;
}

static const struct token *next_assignment(const struct token *token)
{
    for (int depth = 0; token->text.size && (depth > 0 || !token_is(token, ",")); token++)
        depth += token_is(token, "( [") - token_is(token, ") ]");
    return token;
}

/* The select list of a row after the SET list, or NULL if that is not all "column = value". */
static const char *row_after(const struct comparison *q, const char *sent)
{
    struct columns columns = q->poller->mapping->table->columns;
    const struct token *assignments = tokens_of(q->arena, sent);
    const char *list = "";
    array_foreach(each, columns.items, columns.count) {
        const struct column *column = *each;
        const char *value = column->sql;
        for (const struct token *target = assignments, *end; target->text.size; target = end + 1) {
            end = next_assignment(target);
            if (!target->name || end < target + 3 || !token_is(target + 1, "=") ||
                token_is(target + 2, "default"))
                return NULL;
            const char *start = target[2].text.data;
            if (strcmp(target->name, column->name) == 0)
                value =
                    arena_format(q->arena, "(%.*s)::%s", (int)(end[-1].text.data + end[-1].text.size - start),
                                 start, column->type_name);
        }
        list = arena_format(q->arena, "%s%s%s AS %s", list, *list ? ", " : "", value, column->sql);
    }
    return list;
}

/* The condition for rows that one outbox's `sent` would take out of another's `pending`. */
static const char *takes_away(const struct comparison *q, const char *sent, const char *pending)
{
    if (!may_affect(q, sent, pending))
        return "false";
    const char *row = row_after(q, sent);
    return row ? arena_format(q->arena, "(SELECT %s IS NOT TRUE FROM (SELECT %s) AS %s)", pending, row,
                              q->poller->mapping->table->alias)
               : "true";
}

static bool shares_a_row(const struct comparison *q, struct neighbours some)
{
    const struct poller *poller = q->poller;
    const char *harm = "true";
    if (some.count == 1)
        harm = arena_format(q->arena, "(%s OR %s)",
                            takes_away(q, poller->config->sent.text, some.items->pending),
                            takes_away(q, some.items->config->sent.text, poller->pending));
    /* IS TRUE keeps the planner to the ctids. */
    const char *sql =
        arena_format(q->arena, "SELECT FROM %s WHERE ctid = ANY(%s) AND (%s AND %s AND %s) IS TRUE LIMIT 1",
                     poller->from, q->ctids, poller->pending, neighbours_select(q->arena, some), harm);
    struct error its_own;
    scoped(PGresult) rows = pg_try(poller->pg, sql, q->params, &its_own);
    return rows ? PQntuples(rows) > 0 : some.count > 1 && its_own.kind != FAULT_OUTAGE;
}

static bool conclude(const struct poller *poller, const struct neighbour *other, struct error *err)
{
    if (!other && poller->pg->broken)
        *err = poller->pg->breakage;
    if (!other)
        return !poller->pg->broken;
    error_set(err, FAULT_OUTBOX, "%s: outbox %s takes the same rows, so each would go to only one of the two",
              poller->config->pending.where, other->config->name);
    return error_hint(err,
                      "to send each row to two topics, give each outbox a column of its own, as in "
                      "\"pending: audited_at IS NULL\" with \"sent: audited_at = now()\"; to share the rows "
                      "out, make the conditions exclude each other");
}

bool overlap_prepare(struct poller *poller, struct error *err)
{
    struct neighbours all;
    if (!neighbours_find(poller->pg, poller->arena, poller->config, poller->mapping->table, &all, err))
        return false;
    if (all.count == 0)
        return true;

    scoped_struct(arena) arena = arena_new();
    struct comparison q = { poller, arena,
                            .ctids = arena_format(arena, "ARRAY(SELECT ctid FROM %s WHERE %s LIMIT %d)",
                                                  poller->from, poller->pending, SAMPLE_ROWS) };
    struct neighbours possible = all;
    pg_queue(poller->pg, "SET LOCAL constraint_exclusion = on", NULL);
    /* Of a table that has no partitions yet, anything can be proved. */
    if (prove(&q, poller->pending, "", "") == PROOF_NONE) {
        possible.count = 0;
        keep_possible(&q, all, &possible);
        if (!conclude(poller, find(&q, selects_all_of_ours, possible), err))
            return false;
    }
    poller->overlapping.items = possible.items;
    array_foreach(other, possible.items, possible.count)
        if (may_affect(&q, poller->config->sent.text, other->pending) ||
            may_affect(&q, other->config->sent.text, poller->pending))
            poller->overlapping.items[poller->overlapping.count++] = *other;
    return conclude(poller, find(&q, shares_a_row, poller->overlapping), err);
}

bool overlap_check(struct poller *poller, struct batch *batch, struct error *err)
{
    if (poller->overlapping.count == 0 || batch->count == 0)
        return true;
    struct array_param places = array_param_new(batch->arena, TYPE_TID_ARRAY, TYPE_TID, batch->count,
                                                batch->count * ref_ctid(&batch->events->ref).size);
    batch_foreach(event, batch)
        array_param_add(&places, ref_ctid(&event->ref));
    struct comparison q = { poller, batch->arena, "(SELECT $1)::tid[]", PARAMS(places.param) };
    return conclude(poller, find(&q, shares_a_row, poller->overlapping), err);
}
