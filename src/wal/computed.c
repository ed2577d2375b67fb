/*
 * A row travels as an array of its columns' text forms, and a message as its content. The table itself is
 * never read: the row may be gone from it, or not visible yet.
 */
#include "wal/computed.h"

#include <sys/param.h>

#include "source/compute.h"

static const char rows_sql[] =
    "SELECT n, nullif(written, '')::text[] AS v, %s AS message "
    "FROM ROWS FROM (unnest($2), unnest($3)) WITH ORDINALITY AS given (written, content, n) OFFSET 0";

static const char message_sql[] = "CASE WHEN written = '' THEN json_populate_record(NULL::%s, "
                                  "convert_from(content, getdatabaseencoding())::json) END";

static const char *written_sql(const struct shape *shape, struct arena *arena, size_t index)
{
    const struct field *field = &shape->fields[index];
    const char *value = arena_format(arena, "v[%zu]::%s", index + 1, field->type_sql);
    if (shape->mapping->config->wal.messages)
        value = arena_format(arena, "CASE WHEN v IS NULL THEN (message).%s ELSE %s END", field->column->sql,
                             value);
    return value;
}

/* Selects the rows' POSITION and `list`, in which the table's alias is a row just like the table's own. */
static const char *select_sql(const struct shape *shape, struct arena *arena, const char *list)
{
    const struct table *table = shape->mapping->table;
    const char *written = "";
    const char *all = "";
    for (size_t i = 0; i < shape->count; i++) {
        const struct field *field = &shape->fields[i];
        const char *name = field->column->sql;
        const char *value = name;
        if (field->generation)
            value = arena_format(arena, "(%s)::%s", field->generation, field->sized_type_sql);
        else
            written = arena_format(arena, "%s%s%s%s AS %s", written, *written ? ", " : "",
                                   written_sql(shape, arena, i), field->collation, name);
        all = arena_format(arena, "%s%s%s AS %s", all, *all ? ", " : "", value, name);
    }
    const char *message =
        shape->mapping->config->wal.messages ? arena_format(arena, message_sql, table->sql) : "NULL";
    return arena_format(arena,
                        "SELECT \"outboxd given\".n AS " POSITION ", %1$s FROM (%2$s) AS \"outboxd given\", "
                        "LATERAL (SELECT %3$s FROM (SELECT %4$s) AS %5$s) AS %5$s",
                        list, arena_format(arena, rows_sql, message), all, written, table->alias);
}

static struct slice array_literal(struct arena *arena, const struct slice *values, size_t count)
{
    size_t most = 2;
    array_foreach(value, values, count)
        most += sizeof "NULL," + 2 * value->size;
    char *literal = must(malloc(most));
    arena_adopt(arena, literal, free);

    char *next = literal;
    *next++ = '{';
    array_foreach(value, values, count) {
        next = stpcpy(next, value == values ? "" : ",");
        next = stpcpy(next, value->data ? "\"" : "NULL");
        array_foreach(c, value->data, value->size) {
            if (*c == '"' || *c == '\\')
                *next++ = '\\';
            *next++ = *c;
        }
        next = stpcpy(next, value->data ? "\"" : "");
    }
    *next++ = '}';
    return (struct slice){ literal, (size_t)(next - literal) };
}

static void bind_rows(const struct offer *offer, struct arena *arena, struct selection events, bool whole,
                      struct param *params)
{
    const struct shape *shape = offer->shape;
    struct slice *values = arena_array(arena, struct slice, shape->count);
    struct slice *literals = arena_array(arena, struct slice, events.count);
    struct slices contents = { arena_array(arena, struct slice, events.count), events.count };
    size_t bytes = 0;
    for (size_t i = 0; i < events.count; i++) {
        const struct offered *offered = offered_as(offer, events.events[i]);
        for (size_t field = 0; offered->fit && field < shape->count; field++)
            if (whole || shape->fields[field].is_used)
                values[field] = fit_value(offered->fit, shape, offered->row, field);
        literals[i] = offered->fit ? array_literal(arena, values, shape->count) : slice_of("");
        contents.items[i] = offered->fit ? slice_of("") : offered->row->values[0];
        bytes += literals[i].size;
    }
    struct array_param written = array_param_new(arena, TYPE_TEXT_ARRAY, TYPE_TEXT, events.count, bytes);
    array_foreach(literal, literals, events.count)
        array_param_add(&written, *literal);
    params[0] = written.param;
    params[1] = param_bytea_array(arena, contents);
}

static void bind_used(const struct supply *supply, struct arena *arena, struct selection events,
                      struct param *params)
{
    bind_rows(supply->context, arena, events, false, params);
}

bool computed_records(struct pg *pg, const struct offer *offer, struct error *err)
{
    const struct mapping *mapping = offer->shape->mapping;
    struct batch *batch = offer->batch;
    struct supply supply = { select_sql(offer->shape, batch->arena, mapping->carried), bind_used, offer };
    size_t inline_bytes = MIN(mapping->config->batch_bytes / batch->count, mapping->config->max_event_bytes);
    struct computation computation = computation_start(pg, mapping, supply, batch, inline_bytes);
    return compute_small(&computation, err) && compute_large(&computation, err);
}

bool computed_try(struct pg *pg, const struct shape *shape, struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    struct param params[4] = { param_int8(arena, 0) };
    bind_rows(&(struct offer){ .shape = shape }, arena, (struct selection){ 0 }, false, &params[1]);
    const char *rows = select_sql(shape, arena, shape->mapping->carried);
    return pg_execute(pg, mapping_select(shape->mapping, arena, POSITION, rows, NULL), params, err);
}

/* A row that does not fit today's table is kept as it was written: its own columns, as JSON or as text. */
static PGresult *query_as_written(struct pg *pg, struct arena *arena, const struct row *row,
                                  struct error *err)
{
    static const char sql[] =
        "SELECT 1, json_object_agg(name, CASE WHEN typoutput IN ('json_out'::regproc, 'jsonb_out'::regproc) "
        "                                THEN value::json ELSE to_json(value) END ORDER BY n)::text "
        "FROM unnest($1::text[], $2::text[], $3::oid[]) WITH ORDINALITY AS written (name, value, type, n) "
        "LEFT JOIN pg_type ON pg_type.oid = type";
    struct slice *names = arena_array(arena, struct slice, row->count);
    struct slice *types = arena_array(arena, struct slice, row->count);
    for (size_t i = 0; i < row->count; i++) {
        names[i] = slice_of(row->layout->columns[i].name);
        types[i] = slice_of(arena_format(arena, "%u", row->layout->columns[i].type));
    }
    return pg_query(pg, sql,
                    PARAMS({ TYPE_TEXT, array_literal(arena, names, row->count) },
                           { TYPE_TEXT, array_literal(arena, row->values, row->count) },
                           { TYPE_TEXT, array_literal(arena, types, row->count) }),
                    err);
}

static PGresult *query_as_row(struct pg *pg, struct arena *arena, const struct offer *offer,
                              struct event *event, struct error *err)
{
    struct param params[4] = { param_int8(arena, 0) };
    bind_rows(offer, arena, (struct selection){ &event, 1 }, true, &params[1]);
    const char *json = arena_format(arena, "row_to_json(%s.*)::text", offer->shape->mapping->table->alias);
    return pg_query(pg, select_sql(offer->shape, arena, json), params, err);
}

bool computed_whole_row(struct pg *pg, const struct offer *offer, struct event *event, struct slice *json,
                        struct error *err)
{
    const struct offered *offered = offered_as(offer, event);
    if (!offered->fit) {
        *json = offered->row->values[0];
        return true;
    }
    scoped_struct(arena) arena = arena_new();
    PGresult *result = offered->fit->is_exact ? query_as_row(pg, arena, offer, event, err)
                                              : query_as_written(pg, arena, offered->row, err);
    if (!result)
        return error_wrap(err, "writing the whole row as JSON");
    result_keep(offer->batch->arena, result);
    *json = result_bytes(result, 0, 1);
    return true;
}
