#include "source/json_rows.h"

struct json_rows {
    const struct batch *batch;
    const struct slice *rows;
};

static void bind_rows(const struct supply *supply, struct arena *arena, struct selection events,
                      struct param *params)
{
    const struct json_rows *json = supply->context;
    struct slices chosen = { arena_array(arena, struct slice, events.count), events.count };
    for (size_t i = 0; i < events.count; i++)
        chosen.items[i] = json->rows[events.events[i] - json->batch->events];
    params[0] = param_bytea_array(arena, chosen);
}

struct supply json_rows_supply(const struct mapping *mapping, struct batch *batch, const struct slice *rows)
{
    struct json_rows *json = arena_array(batch->arena, struct json_rows, 1);
    *json = (struct json_rows){ batch, rows };
    const char *sql = arena_format(
        batch->arena,
        "SELECT " POSITION
        ", found.* FROM unnest($2) WITH ORDINALITY AS \"outboxd json\" (\"outboxd bytes\", " POSITION
        "), LATERAL (SELECT %s FROM json_populate_record(NULL::%s, convert_from(\"outboxd bytes\", "
        "'UTF8')::json) "
        "AS %s OFFSET 0) AS found",
        mapping->carried, mapping->table->sql, mapping->table->alias);
    return (struct supply){ sql, bind_rows, json };
}
