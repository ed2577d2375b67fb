#include "source/record.h"

#include "base/topic.h"

#define YEAR_10000_MS INT64_C(253402300800000)

static void refuse(struct event *event, const char *reason)
{
    if (event->flaw)
        return;
    event->flaw = FLAW_BAD;
    event->reason = reason;
}

static void add_header(struct record *record, struct slice name, struct slice value)
{
    record->headers[record->header_count++] = (struct header){ name, value };
}

static bool is_among(const struct header *headers, size_t count, struct slice name)
{
    array_foreach(header, headers, count)
        if (slice_equal(header->name, name))
            return true;
    return false;
}

static void add_members(struct record *record, struct slice pairs, struct arena *arena)
{
    size_t count;
    struct slice *members = array_elements(arena, pairs, &count);
    if (count == 0)
        return;
    size_t mapped = record->header_count;
    record->headers = memcpy(arena_array(arena, struct header, mapped + count / 2), record->headers,
                             mapped * sizeof(struct header));
    for (size_t i = 0; i < count; i += 2)
        if (!is_among(record->headers, mapped, members[i]))
            add_header(record, members[i], members[i + 1]);
}

static void set_topic(struct event *event, struct slice topic)
{
    event->record.topic = topic;
    if (!topic.data)
        refuse(event, "the topic is NULL");
    else if (!topic_name_is_legal(topic))
        refuse(event, "the topic's name is not " TOPIC_NAME_RULE);
}

/* As milliseconds, today in any other unit falls before March 1973 or after the year 5000. */
const struct misreading *timestamp_misreading(const struct part *part, const char *value)
{
    static const struct misreading zoneless = { "the timestamp has no zone, and time_zone names none", NULL };
    static const struct misreading units[] = {
        { "the timestamp looks like seconds since 1970, and must be milliseconds", "* 1000" },
        { "the timestamp looks like microseconds since 1970, and must be milliseconds", "/ 1000" },
        { "the timestamp looks like nanoseconds since 1970, and must be milliseconds", "/ 1000000" },
    };
    if (!type_is_number(part->type))
        return strcmp(value, ZONELESS_TEXT) == 0 ? &zoneless : NULL;
    double number = strtod(value, NULL);
    if (number >= 1e14 && number < 5e18)
        return &units[number < 1e17 ? 1 : 2];
    return number >= 0 && number < 1e11 ? &units[0] : NULL;
}

static void set_timestamp(struct event *event, const struct part *part, const char *value)
{
    const struct misreading *misreading = timestamp_misreading(part, value);
    if (misreading) {
        /* Its dead letter gets the whole row, which a replay computes by the mended config. */
        event->uncomputable = true;
        refuse(event, misreading->reason);
        return;
    }
    int64_t milliseconds = strtoll(value, NULL, 10);
    /* To librdkafka, 0 means now. */
    event->record.timestamp = milliseconds ?: 1;
    if (milliseconds < 0)
        refuse(event, "the timestamp is before 1970");
}

static void set_partition(struct event *event, int64_t partition)
{
    event->record.partition = (int32_t)partition;
    if (partition < 0)
        refuse(event, "the partition is negative");
}

/* With the whole row in its dead letter, a replay can make a valid event of it once the config is mended. */
static void refuse_incomplete(struct event *event, const struct part *part, struct arena *arena)
{
    event->uncomputable = true;
    refuse(event, arena_format(arena, "%s is NULL or empty, which CloudEvents does not allow", part->name));
}

static void add_time(struct event *event, int64_t milliseconds, struct arena *arena)
{
    if (milliseconds >= YEAR_10000_MS)
        refuse(event, "the timestamp is after the year 9999, which CloudEvents does not allow");
    else if (milliseconds >= 0)
        add_header(&event->record, slice_of(CLOUDEVENTS_TIME),
                   arena_copy(arena, slice_of(clock_format(milliseconds * MILLISECOND).text)));
}

static void apply(const struct part *part, struct slice value, struct arena *arena, struct event *event)
{
    struct record *record = &event->record;
    if (part->is_required && value.size == 0)
        refuse_incomplete(event, part, arena);
    if (!value.data && part->role != ROLE_TOPIC)
        return;
    switch (part->role) {
    case ROLE_TOPIC:
        set_topic(event, value);
        break;
    case ROLE_KEY:
        record->key = value;
        break;
    case ROLE_LABEL:
        event->label = value;
        break;
    case ROLE_PAYLOAD:
        record->payload = value;
        break;
    case ROLE_SUBJECT:
        event->schema.subject = arena_copy(arena, value);
        break;
    case ROLE_SCHEMA_VERSION:
        event->schema.version = arena_copy(arena, value);
        break;
    case ROLE_MESSAGE:
        event->schema.message = arena_copy(arena, value);
        break;
    case ROLE_EVENT_ID:
    case ROLE_HEADER:
        add_header(record, slice_of(part->name), value);
        break;
    case ROLE_HEADERS_FROM:
        add_members(record, value, arena);
        break;
    case ROLE_TIMESTAMP:
        set_timestamp(event, part, value.data);
        break;
    case ROLE_PARTITION:
        set_partition(event, strtoll(value.data, NULL, 10));
        break;
    }
}

void record_assemble(const struct mapping *mapping, const struct slice *values, struct arena *arena,
                     struct event *event)
{
    const struct part *time =
        mapping->config->cloudevents.type.setting.text ? mapping_part(mapping, ROLE_TIMESTAMP) : NULL;
    size_t headers = time ? 1 : 0;
    array_foreach(part, mapping->parts, mapping->part_count)
        headers += part_is_header(part);
    event->record =
        (struct record){ .headers = arena_array(arena, struct header, headers), .partition = ANY_PARTITION };
    if (time && values[time->slot].data)
        add_time(event, strtoll(values[time->slot].data, NULL, 10), arena);
    array_foreach(part, mapping->parts, mapping->part_count)
        apply(part, part->sql ? values[part->slot] : part->constant, arena, event);
}

void record_read(const struct mapping *mapping, const PGresult *result, int row, int column,
                 struct arena *arena, struct event *event)
{
    struct slice *values = arena_array(arena, struct slice, mapping->slot_count);
    for (size_t slot = 0; slot < mapping->slot_count; slot++)
        values[slot] = result_bytes(result, row, column + (int)slot);
    record_assemble(mapping, values, arena, event);
}
