#include "inbox/messages.h"

#include <endian.h>
#include <jansson.h>
#include <sys/param.h>
#include <unistr.h>

#define REPEATED_HEADERS "outboxd.repeated"
#define POSTGRES_EPOCH_MS INT64_C(946684800000)
#define YEAR_10000_MS INT64_C(253402300800000)

enum {
    JSONB_VERSION = 1,
    FIELD_COUNT = 8,
    FIELD_FRAMING = 8,
};

struct message message_of(struct arena *arena, const rd_kafka_message_t *fetched)
{
    struct message message = { .record = message_record(fetched, arena), .offset = fetched->offset };
    message.record.topic = slice_of(rd_kafka_topic_name(fetched->rkt));
    message.record.timestamp = MAX(rd_kafka_message_timestamp(fetched, NULL), 0);
    return message;
}

/* What PostgreSQL cannot hold as text is spelt as it spells a bytea. The result is followed by no NUL. */
static struct slice as_text(struct arena *arena, struct slice bytes)
{
    if (!bytes.data ||
        (!memchr(bytes.data, 0, bytes.size) && !u8_check((const uint8_t *)bytes.data, bytes.size)))
        return bytes;
    size_t size = 2 + 2 * bytes.size;
    char *text = arena_alloc(arena, size + 1);
    text_hex(stpcpy(text, "\\x"), bytes);
    return (struct slice){ text, size };
}

static struct slice id_of(const struct record *record, const char *id_header)
{
    const struct header *header = record_header(record, id_header ?: "id");
    if (!id_header && (!header || header->value.size == 0))
        header = record_header(record, "ce_id");
    return header ? header->value : (struct slice){ 0 };
}

/* A name has its last value. See outboxd.header_values() for the others. */
static struct slice headers_jsonb(struct arena *arena, const struct record *record)
{
    json_auto_t *object = must(json_object());
    json_auto_t *repeated = NULL;
    size_t most = sizeof "v{\"" REPEATED_HEADERS "\":{},}";
    array_foreach(header, record->headers, record->header_count) {
        struct slice name = as_text(arena, header->name);
        struct slice text = as_text(arena, header->value);
        json_t *value = text.data ? json_stringn_nocheck(text.data, text.size) : json_null();
        json_t *earlier = json_object_getn(object, name.data, name.size);
        if (earlier) {
            repeated = repeated ?: must(json_object());
            if (!json_object_getn(repeated, name.data, name.size))
                json_object_setn_new_nocheck(repeated, name.data, name.size, json_pack("[O]", earlier));
            json_array_append(json_object_getn(repeated, name.data, name.size), value);
        }
        json_object_setn_new_nocheck(object, name.data, name.size, value);
        most += (earlier ? 2 : 1) * (strlen("\\u0000") * (name.size + text.size) + strlen("\"\":[null],"));
    }
    if (repeated)
        json_object_set_nocheck(object, REPEATED_HEADERS, repeated);
    char *jsonb = arena_alloc(arena, most);
    *jsonb = JSONB_VERSION;
    return (struct slice){ jsonb, 1 + json_dumpb(object, jsonb + 1, most - 1, JSON_COMPACT) };
}

static char *put_int32(char *at, uint32_t number)
{
    uint32_t big_endian = htobe32(number);
    return mempcpy(at, &big_endian, sizeof big_endian);
}

static struct slice composite(struct arena *arena, const struct param fields[FIELD_COUNT])
{
    size_t size = sizeof(uint32_t);
    array_foreach(field, fields, FIELD_COUNT)
        size += FIELD_FRAMING + field->bytes.size;
    char *start = arena_alloc(arena, size);
    char *at = put_int32(start, FIELD_COUNT);
    array_foreach(field, fields, FIELD_COUNT) {
        at = put_int32(put_int32(at, field->type),
                       field->bytes.data ? (uint32_t)field->bytes.size : UINT32_MAX);
        if (field->bytes.data)
            at = mempcpy(at, field->bytes.data, field->bytes.size);
    }
    return (struct slice){ start, size };
}

static struct slice encode(struct arena *arena, const struct message *message, const char *id_header)
{
    const struct record *record = &message->record;
    uint32_t partition = htobe32((uint32_t)record->partition);
    struct slice timestamp = { 0 };
    if (record->timestamp > 0 && record->timestamp < YEAR_10000_MS)
        timestamp = param_int8(arena, (record->timestamp - POSTGRES_EPOCH_MS) * 1000).bytes;
    const struct param fields[FIELD_COUNT] = {
        { TYPE_TEXT, as_text(arena, id_of(record, id_header)) },
        { TYPE_TEXT, record->topic },
        { TYPE_INT4, { (const char *)&partition, sizeof partition } },
        param_int8(arena, message->offset),
        { TYPE_BYTEA, record->key },
        { TYPE_BYTEA, record->payload },
        { TYPE_JSONB, headers_jsonb(arena, record) },
        { TYPE_TIMESTAMPTZ, timestamp },
    };
    return composite(arena, fields);
}

struct param messages_param(struct arena *arena, struct message_type type, const char *id_header,
                            const struct message *messages, size_t count)
{
    struct slice *elements = arena_array(arena, struct slice, count);
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        elements[i] = encode(arena, &messages[i], id_header);
        bytes += elements[i].size;
    }
    struct array_param array = array_param_new(arena, type.array, type.element, count, bytes);
    array_foreach(element, elements, count)
        array_param_add(&array, *element);
    return array.param;
}
