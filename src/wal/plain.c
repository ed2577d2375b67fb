#include "wal/plain.h"

#include <ctype.h>
#include <inttypes.h>
#include <time.h>

#include "source/record.h"
#include "wal/encoding.h"

static struct slice bytes_of(struct arena *arena, struct slice text)
{
    size_t size;
    unsigned char *decoded = must(PQunescapeBytea((const unsigned char *)text.data, &size));
    char *bytes = must(realloc(decoded, size + 1));
    bytes[size] = '\0';
    arena_adopt(arena, bytes, free);
    return (struct slice){ bytes, size };
}

static struct slice prefixed(struct arena *arena, const char *prefix, struct slice text)
{
    size_t size = strlen(prefix) + text.size;
    char *joined = arena_alloc(arena, size + 1);
    memcpy(stpcpy(joined, prefix), text.data, text.size);
    return (struct slice){ joined, size };
}

/* Reads 2031-02-03 04:05:06.789+00, and leaves infinity and the years outside 1 to 9999 to the server. */
static bool to_milliseconds(struct arena *arena, struct slice *value)
{
    struct tm time = { 0 };
    const char *rest = strptime(value->data, "%Y-%m-%d %H:%M:%S", &time);
    if (!rest)
        return false;
    int64_t milliseconds = (int64_t)timegm(&time) * 1000;
    if (*rest == '.')
        for (int weight = 100; isdigit((unsigned char)*++rest); weight /= 10)
            milliseconds += (int64_t)(*rest - '0') * weight;
    *value = slice_of(arena_format(arena, "%" PRId64, milliseconds));
    return *rest == '\0' || strcmp(rest, "+00") == 0;
}

/* Does to a column's text form what the part's SQL does to the column. */
static bool convert(const struct offer *offer, const struct part *part, Oid type, struct slice *value)
{
    struct arena *arena = offer->batch->arena;
    const char *prefix = offer->shape->mapping->config->topic_prefix;
    if (!value->data)
        return true;
    switch (part->role) {
    case ROLE_TOPIC:
        *value = *prefix ? prefixed(arena, prefix, *value) : *value;
        return type != TYPE_BYTEA;
    case ROLE_KEY:
    case ROLE_LABEL:
    case ROLE_EVENT_ID:
    case ROLE_PAYLOAD:
    case ROLE_HEADER:
        *value = part->is_bytea ? bytes_of(arena, *value) : *value;
        return true;
    case ROLE_SUBJECT:
    case ROLE_SCHEMA_VERSION:
    case ROLE_MESSAGE:
        return type != TYPE_BYTEA;
    case ROLE_TIMESTAMP:
        return type_is_integer(type) || (type_is_time(type) && to_milliseconds(arena, value));
    case ROLE_PARTITION:
        return type_is_integer(type) && llabs(strtoll(value->data, NULL, 10) / 2) < INT32_MAX / 2;
    default:
        return false;
    }
}

/* For each slot its field, or NULL if one is not a plain column. */
static size_t *plain_fields(const struct shape *shape, struct arena *arena)
{
    const struct mapping *mapping = shape->mapping;
    size_t *fields = arena_array(arena, size_t, mapping->slot_count);
    for (size_t slot = 0; slot < mapping->slot_count; slot++) {
        while (fields[slot] < shape->count &&
               shape->fields[fields[slot]].column != mapping->slots[slot]->column)
            fields[slot]++;
        if (fields[slot] == shape->count || !shape->fields[fields[slot]].is_plain)
            return NULL;
    }
    return fields;
}

static void check_size(const struct mapping *mapping, size_t size, struct arena *arena, struct event *event)
{
    if (size <= mapping->config->max_event_bytes)
        return;
    event->flaw = FLAW_OVERSIZE;
    event->reason = arena_format(arena, "its %zu bytes are more than max_event_bytes allows", size);
}

static void assemble(const struct mapping *mapping, const struct slice *values, struct arena *arena,
                     struct event *event)
{
    size_t size = 0;
    array_foreach(value, values, mapping->slot_count)
        size += value->size;
    check_size(mapping, size, arena, event);
    record_assemble(mapping, values, arena, event);
}

bool plain_records(const struct pg *pg, const struct offer *offer)
{
    const struct mapping *mapping = offer->shape->mapping;
    struct batch *batch = offer->batch;
    const size_t *fields = plain_fields(offer->shape, batch->arena);
    if (!fields)
        return false;

    struct slice *values = arena_array(batch->arena, struct slice, batch->count * mapping->slot_count);
    struct slice *value = values;
    array_foreach(offered, offer->rows, batch->count) {
        if (!offered->fit || offered->fit->is_retyped || offered->row->letter.data)
            return false;
        for (size_t slot = 0; slot < mapping->slot_count; slot++, value++) {
            *value = fit_value(offered->fit, offer->shape, offered->row, fields[slot]);
            if (!encoding_is_utf8(pg, *value) ||
                !convert(offer, mapping->slots[slot], offer->shape->fields[fields[slot]].base_type, value))
                return false;
        }
    }
    for (size_t i = 0; i < batch->count; i++)
        assemble(mapping, &values[i * mapping->slot_count], batch->arena, &batch->events[i]);
    return true;
}

static bool mentions(const char *sql, const struct column *column)
{
    return sql && (strcasestr(sql, column->name) || strstr(sql, column->sql));
}

size_t plain_payload_field(const struct shape *shape)
{
    const struct mapping *mapping = shape->mapping;
    const struct part *payload = mapping_part(mapping, ROLE_PAYLOAD);
    if (!payload || !payload->column)
        return shape->count;
    array_foreach(part, mapping->parts, mapping->part_count) {
        bool may_read_whole_row =
            !part->column && part->sql &&
            (strcasestr(part->sql, mapping->table->name) || strstr(part->sql, mapping->table->alias));
        if (part != payload && (may_read_whole_row || mentions(part->sql, payload->column)))
            return shape->count;
    }
    size_t found = shape->count;
    array_foreach(field, shape->fields, shape->count) {
        if (field->is_used && mentions(field->generation, payload->column))
            return shape->count;
        /* A domain may refuse the NULL that stands in for it. */
        if (field->column == payload->column && field->is_plain && field->type == field->base_type)
            found = (size_t)(field - shape->fields);
    }
    return found;
}

void plain_add_payload(const struct offer *offer, struct event *event)
{
    const struct mapping *mapping = offer->shape->mapping;
    struct slice payload = offered_as(offer, event)->payload;
    if (mapping_part(mapping, ROLE_PAYLOAD)->is_bytea)
        payload = bytes_of(offer->batch->arena, payload);
    event->record.payload = payload;
    check_size(mapping, payload.size, offer->batch->arena, event);
}
