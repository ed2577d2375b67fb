#include "poll/probe.h"

#include <inttypes.h>
#include <jansson.h>

static double number(const json_t *node, const char *name)
{
    return json_number_value(json_object_get(node, name));
}

/* At most a block for each row that was read, and the way into each index. */
static double live_blocks(const json_t *node)
{
    double blocks = 0;
    if (json_object_get(node, "Relation Name"))
        blocks = (DESCENT_BLOCKS + number(node, "Actual Rows") + number(node, "Rows Removed by Filter")) *
                 number(node, "Actual Loops");
    const json_t *children = json_object_get(node, "Plans");
    for (size_t i = 0; i < json_array_size(children); i++)
        blocks += live_blocks(json_array_get(children, i));
    return blocks;
}

bool probe_claim(struct poller *poller, const struct claim *claim, struct id_range range, struct probe *probe,
                 struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    const char *sql = arena_format(arena, "EXPLAIN (ANALYZE, BUFFERS, TIMING OFF, FORMAT JSON) %s",
                                   rows_select(poller, arena, claim, range, ""));
    scoped(PGresult) result = pg_try(poller->pg, sql, rows_params(arena, claim, 0, 1), err);
    if (!result)
        return false;
    json_auto_t *explained = json_loads(result_text(result, 0, 0), JSON_DECODE_INT_AS_REAL, NULL);
    const json_t *plan = json_object_get(json_array_get(explained, 0), "Plan");
    probe->found = !json_is_number(json_object_get(plan, "Actual Rows")) || number(plan, "Actual Rows") > 0;
    probe->blocks = (int64_t)(number(plan, "Shared Hit Blocks") + number(plan, "Shared Read Blocks"));
    probe->dead_blocks = probe->blocks - (int64_t)live_blocks(plan);
    return true;
}

static bool finds_long_stretch(struct poller *poller, struct probe *probe, struct error *err)
{
    pg_begin(poller->pg);
    bool probed = probe_claim(poller, &(struct claim){ 0 }, ALL_IDS, probe, err);
    pg_rollback(poller->pg);
    return probed && probe->dead_blocks >= LONG_STRETCH_BLOCKS;
}

bool probe_dead_rows(struct poller *poller, struct error *advice)
{
    struct probe first;
    struct probe again;
    /* The first pass strikes from the index the rows that no snapshot keeps. */
    if (poller->floor.basis.is_allowed || !finds_long_stretch(poller, &first, advice) ||
        !finds_long_stretch(poller, &again, advice))
        return false;
    error_set(advice, FAULT_OUTBOX,
              "each claim passes over %" PRId64 " blocks of dead rows, which an old snapshot keeps or vacuum "
              "has yet to remove",
              again.dead_blocks);
    if (poller->floor.id)
        error_hint(advice,
                   "if rows turn pending only by being inserted, with an id drawn in that transaction, "
                   "set \"insert_only: true\" and claims will skip them");
    else
        error_hint(advice,
                   "end the old transaction, and vacuum the table; insert_only helps only if rows go in "
                   "the order of an id from a plain sequence, and `pending` calls no function");
    return true;
}
