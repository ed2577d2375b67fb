/*
 * A row travels as an array of its columns' text forms, and a message as its content, both as the bytes that
 * were logged. The table itself is never read: the row may be gone from it, or not visible yet.
 */
#include "wal/computed.h"

#include <sys/param.h>

#include "source/json_rows.h"
#include "wal/encoding.h"
#include "wal/plain.h"
#include "wal/written.h"

enum {
    /* A trip to the server makes several copies, so a row over this and max_event_bytes takes none. */
    LARGEST_TRIP = 64 << 20,
    /* Nor does one over this for the sake of its dead letter. */
    LARGEST_LETTER_TRIP = 16 << 20,
};

static const char rows_sql[] =
    "SELECT n, convert_from(nullif(written, ''), getdatabaseencoding())::text[] AS v, %s AS message "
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

static struct slice value_to_send(const struct offer *offer, const struct offered *offered, size_t field)
{
    struct slice value = fit_value(offered->fit, offer->shape, offered->row, field);
    bool stays = value.data == offered->payload.data || (offered->is_too_large && value.size > LARGE_VALUE);
    return stays ? (struct slice){ 0 } : value;
}

static void bind_rows(const struct offer *offer, struct arena *arena, struct selection events, bool whole,
                      struct param *params)
{
    const struct shape *shape = offer->shape;
    scoped_struct(arena) scratch = arena_new();
    struct slice *values = arena_array(scratch, struct slice, shape->count);
    struct slices literals = { arena_array(scratch, struct slice, events.count), events.count };
    struct slices contents = { arena_array(scratch, struct slice, events.count), events.count };
    for (size_t i = 0; i < events.count; i++) {
        struct offered offered = *offered_as(offer, events.events[i]);
        if (whole)
            offered.payload = (struct slice){ 0 };
        for (size_t field = 0; offered.fit && field < shape->count; field++)
            if (whole || shape->fields[field].is_used)
                values[field] = value_to_send(offer, &offered, field);
        literals.items[i] = offered.fit ? array_literal(scratch, values, shape->count) : slice_of("");
        contents.items[i] = offered.fit            ? slice_of("")
                            : offered.is_too_large ? slice_of("{}")
                                                   : offered.row->values[0];
    }
    params[0] = param_bytea_array(arena, literals);
    params[1] = param_bytea_array(arena, contents);
}

static void bind_used(const struct supply *supply, struct arena *arena, struct selection events,
                      struct param *params)
{
    bind_rows(supply->context, arena, events, false, params);
}

static size_t bytes_to_send(const struct offer *offer, const struct offered *offered)
{
    const struct shape *shape = offer->shape;
    size_t bytes = offered->fit ? 0 : offered->row->values[0].size;
    for (size_t i = 0; offered->fit && i < shape->count; i++)
        if (shape->fields[i].is_used)
            bytes +=
                value_to_send(offer, offered, i).size / (shape->fields[i].base_type == TYPE_BYTEA ? 2 : 1);
    return bytes;
}

static void withhold_large_values(const struct pg *pg, const struct offer *offer, struct offered *offered)
{
    const struct shape *shape = offer->shape;
    offered->is_too_large = offered->row->letter.data != NULL;
    if (offered->is_too_large || offered->row->bytes <= LARGE_VALUE)
        return;
    size_t field = plain_payload_field(shape);
    if (offered->fit && !offered->fit->is_retyped && field < shape->count) {
        struct slice payload = value_to_send(offer, offered, field);
        if (payload.size > LARGE_VALUE && encoding_is_utf8(pg, payload))
            offered->payload = payload;
    }
    offered->is_too_large =
        bytes_to_send(offer, offered) > MAX(shape->mapping->config->max_event_bytes, LARGEST_TRIP);
}

static void make_up_for_large_values(const struct offer *offer, struct event *event)
{
    const struct offered *offered = offered_as(offer, event);
    if (offered->is_too_large) {
        event->flaw = FLAW_OVERSIZE;
        event->uncomputable = true;
        event->reason =
            arena_format(offer->batch->arena, "its %zu bytes in the log are more than max_event_bytes allows",
                         offered->row->bytes);
    } else if (offered->payload.data && !event->uncomputable) {
        plain_add_payload(offer, event);
    }
}

bool computed_records(struct pg *pg, const struct offer *offer, struct error *err)
{
    const struct mapping *mapping = offer->shape->mapping;
    struct batch *batch = offer->batch;
    array_foreach(offered, offer->rows, batch->count)
        withhold_large_values(pg, offer, offered);
    struct supply supply = { select_sql(offer->shape, batch->arena, mapping->carried), bind_used, offer };
    size_t inline_bytes = MIN(mapping->config->batch_bytes / batch->count, mapping->config->max_event_bytes);
    struct computation computation = computation_start(pg, mapping, supply, batch, inline_bytes);
    if (!compute_small(&computation, err) || !compute_large(&computation, err))
        return false;
    batch_foreach(event, batch)
        make_up_for_large_values(offer, event);
    return true;
}

bool computed_try(struct pg *pg, const struct shape *shape, struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    struct param params[4] = { param_int8(arena, 0) };
    bind_rows(&(struct offer){ .shape = shape }, arena, (struct selection){ 0 }, false, &params[1]);
    const char *rows = select_sql(shape, arena, shape->mapping->carried);
    return pg_execute(pg, mapping_select(shape->mapping, arena, POSITION, rows, NULL), params, err);
}

static PGresult *query_as_row(struct pg *pg, struct arena *arena, const struct offer *offer,
                              struct event *event, struct error *err)
{
    struct param params[4] = { param_int8(arena, 0) };
    bind_rows(offer, arena, (struct selection){ &event, 1 }, true, &params[1]);
    const char *json = json_row_sql(offer->shape->mapping->table, arena);
    return pg_query(pg, select_sql(offer->shape, arena, json), params, err);
}

/* Content that has no UTF-8 form is kept as it is. */
static struct slice message_as_row(struct pg *pg, struct arena *arena, const struct row *row,
                                   struct error *err)
{
    if (row->bytes > LARGEST_LETTER_TRIP)
        return row->values[0];
    struct slice json = encoding_to_utf8(pg, arena, row->values[0], err);
    return json.data || err->kind != FAULT_ROW ? json : row->values[0];
}

struct slice computed_whole_row(struct pg *pg, const struct offer *offer, struct event *event,
                                struct error *err)
{
    const struct offered *offered = offered_as(offer, event);
    struct row *row = offered->row;
    if (!offered->fit)
        return message_as_row(pg, offer->batch->arena, row, err);
    if (row->bytes > LARGEST_LETTER_TRIP) {
        if (!row->letter.data)
            written_replace_values(pg, row, event->reason, err);
        return row->letter;
    }

    if (offered->fit->is_exact) {
        scoped_struct(arena) arena = arena_new();
        PGresult *result = query_as_row(pg, arena, offer, event, err);
        if (result) {
            result_keep(offer->batch->arena, result);
            return result_bytes(result, 0, 1);
        }
        if (err->kind == FAULT_OUTAGE)
            return (struct slice){ 0 };
    }
    /* The row does not fit today's table, or today's types no longer take its values. */
    return written_json(pg, offer->batch->arena, row, err);
}
