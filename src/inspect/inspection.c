#include "inspect/inspection.h"

#include <inttypes.h>

const PGresult *inspection_try(struct inspection *in, const char *sql, const struct param *params,
                               struct error *err)
{
    pg_begin(in->pg);
    PGresult *result = pg_query(in->pg, sql, params, err);
    pg_rollback(in->pg);
    if (result)
        result_keep(in->arena, result);
    return result;
}

const PGresult *inspection_ask(struct inspection *in, const char *doing, const char *sql,
                               const struct param *params)
{
    struct error err;
    const PGresult *result = inspection_try(in, sql, params, &err);
    if (!result) {
        error_wrap(&err, "%s", doing);
        report_error(in->report, &err);
    }
    return result;
}

int64_t inspection_count(struct inspection *in, const char *condition, int64_t limit)
{
    struct error unimportant;
    const char *sql =
        arena_format(in->arena, "SELECT count(*) FROM (SELECT FROM %s WHERE %s LIMIT %" PRId64 ") AS found",
                     in->from, condition, limit);
    const PGresult *result = inspection_try(in, sql, NULL, &unimportant);
    return result ? result_int(result, 0, 0) : -1;
}

struct destination *inspection_destination(struct inspection *in, const char *topic)
{
    array_foreach(known, in->destinations, in->destination_count)
        if (strcmp(known->topic, topic) == 0)
            return known;
    struct destination *added = array_push(in->destinations, in->destination_count);
    *added = (struct destination){ .topic = arena_copy(in->arena, slice_of(topic)).data,
                                   .highest_partition = ANY_PARTITION };
    return added;
}

bool action_deletes(struct setting action)
{
    return action.text && strcmp(action.text, "delete") == 0;
}
