#include "poll/rows.h"

#include <inttypes.h>

#include "source/refs.h"

/* Rows without a key have no order to keep, so their ctid decides. */
static const char *in_another_lane(const struct poller *poller, struct arena *arena)
{
    const struct part *key = mapping_part(poller->mapping, ROLE_KEY);
    const char *text = !key            ? "NULL"
                       : !key->sql     ? "''"
                       : key->is_bytea ? arena_format(arena, "encode(%s, 'hex')", key->sql)
                                       : key->sql;
    return arena_format(arena,
                        "(coalesce(hashtext(%s COLLATE \"C\"), hashtid(ctid)) & 2147483647) %% %u <> %u",
                        text, poller->lane.count, poller->lane.number);
}

static const char *routed_cases(const struct poller *poller, struct arena *arena, const struct claim *claim)
{
    const char *cases = "";
    if (poller->lane.count > 1)
        cases = arena_format(arena, "WHEN %s THEN false ", in_another_lane(poller, arena));
    if (claim->topics.count > 0)
        cases = arena_format(arena, "%sWHEN %s = ANY($5) THEN false ", cases,
                             mapping_bytes_sql(poller->mapping, arena, ROLE_TOPIC));
    if (claim->keys.count > 0)
        cases = arena_format(arena, "%sWHEN %s || ' '::bytea || %s = ANY($6) THEN false ", cases,
                             mapping_bytes_sql(poller->mapping, arena, ROLE_TOPIC),
                             mapping_bytes_sql(poller->mapping, arena, ROLE_KEY));
    if (claim->trial_rows.count > 0 && *cases)
        cases = arena_format(arena, "WHEN " REF_BYTES " = ANY($4) THEN true %s", cases);
    return cases;
}

/* Held rows would fill every batch unless SQL left them out. CASE keeps values from rows that fail them. */
static const char *select_with(const struct poller *poller, struct arena *arena, const struct claim *claim,
                               const char *columns, const char *bounds, const char *cases)
{
    if (claim->rows.count > 0)
        cases = arena_format(arena, "WHEN " REF_BYTES " = ANY($3) THEN false %s", cases);
    if (*cases)
        cases = arena_format(arena, "AND CASE WHEN %s IS NOT TRUE THEN false %sELSE true END",
                             poller->pending, cases);
    return arena_format(arena, "SELECT %s FROM %s WHERE %s %s %s %s LIMIT $2", columns, poller->from,
                        poller->pending, bounds, cases, poller->order_sql);
}

const char *rows_select(const struct poller *poller, struct arena *arena, const struct claim *claim,
                        struct id_range range, const char *columns)
{
    const char *bounds = "";
    if (range.above != NO_FLOOR)
        bounds = arena_format(arena, "AND %s > %" PRId64, poller->floor.id, range.above);
    if (range.up_to != INT64_MAX)
        bounds = arena_format(arena, "%s AND %s <= %" PRId64, bounds, poller->floor.id, range.up_to);
    return select_with(poller, arena, claim, columns, bounds, routed_cases(poller, arena, claim));
}

const char *rows_select_unrouted(const struct poller *poller, struct arena *arena, const struct claim *claim,
                                 const char *columns)
{
    return select_with(poller, arena, claim, columns, "", "");
}

const struct param *rows_params(struct arena *arena, const struct claim *claim, size_t cap, size_t limit)
{
    return params_keep(
        arena, PARAMS(param_int8(arena, (int64_t)cap), param_int8(arena, (int64_t)limit),
                      param_bytea_array(arena, claim->rows), param_bytea_array(arena, claim->trial_rows),
                      param_bytea_array(arena, claim->topics), param_bytea_array(arena, claim->keys)));
}
