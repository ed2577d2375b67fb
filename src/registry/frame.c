#include "registry/frame.h"

#include <endian.h>
#include <inttypes.h>

#include "avro/codec.h"
#include "base/text.h"
#include "registry/protobuf.h"

/* Confluent's serializers can put the frame here: a 1, the schema's GUID, and Protobuf's indexes. */
#define GUID_HEADER "__value_schema_id"

enum {
    GUID_BYTES = 16,
    LARGEST_JSON = 64 << 20,
};

static bool put_indexes(const struct registered_schema *schema, struct slice subject, struct slice message,
                        struct output *out, struct error *err)
{
    if (message.data)
        return protobuf_put_indexes(schema->text, message, out) ||
               error_set(err, FAULT_ROW, "the schema has no message of the name that `message` gives");
    const char *dash = memrchr(subject.data, '-', subject.size);
    size_t skipped = dash ? (size_t)(dash + 1 - subject.data) : 0;
    if (!protobuf_put_indexes(schema->text, (struct slice){ subject.data + skipped, subject.size - skipped },
                              out))
        put_long(out, 0);
    return true;
}

bool frame_write(const struct registered_schema *schema, struct slice payload, struct slice subject,
                 struct slice message, size_t most_bytes, struct output *out, struct error *err)
{
    uint32_t id = htobe32((uint32_t)schema->id);
    put_long(out, 0);
    put_bytes(out, (struct slice){ (const char *)&id, sizeof id });
    if (schema->format == SCHEMA_AVRO)
        return avro_encode(schema->avro, payload, most_bytes, out, err);
    if (schema->format == SCHEMA_PROTOBUF && !put_indexes(schema, subject, message, out, err))
        return false;
    put_bytes(out, payload);
    return true;
}

bool frame_read_body(const struct registered_schema *schema, struct arena *arena, struct slice body,
                     struct slice *payload, struct error *err)
{
    *payload = body;
    if (schema->format != SCHEMA_AVRO)
        return schema->format == SCHEMA_JSON || protobuf_skip_indexes(payload) ||
               error_set(err, FAULT_ROW, "the payload lacks Protobuf's message indexes");
    __attribute__((cleanup(output_clear))) struct output json = { 0 };
    bool is_decoded = avro_decode(schema->avro, body, LARGEST_JSON, &json, err);
    if (is_decoded)
        *payload = arena_copy(arena, (struct slice){ json.data, json.size });
    return is_decoded;
}

/* NULL if the record names no schema. */
static const char *path_of_frame(struct arena *arena, const struct record *record, struct slice *body,
                                 bool *has_guid)
{
    const struct header *header = record_header(record, GUID_HEADER);
    *has_guid = header && header->value.size > GUID_BYTES && *header->value.data == 1;
    *body = record->payload;
    if (*has_guid) {
        char hex[2 * GUID_BYTES + 1];
        text_hex(hex, (struct slice){ header->value.data + 1, GUID_BYTES });
        return arena_format(arena, "schemas/guids/%.8s-%.4s-%.4s-%.4s-%s", hex, hex + 8, hex + 12, hex + 16,
                            hex + 20);
    }
    struct slice frame;
    uint32_t id;
    if (!get_bytes(body, FRAME_BYTES, &frame) || *frame.data != 0 || frame.data[1] & 0x80)
        return NULL;
    memcpy(&id, frame.data + 1, sizeof id);
    return arena_format(arena, "schemas/ids/%" PRIu32, be32toh(id));
}

bool frame_read(const struct registry_config *config, struct arena *arena, const struct record *record,
                usec_t patience, struct slice *payload, struct error *err)
{
    struct slice body;
    bool has_guid;
    const char *path = path_of_frame(arena, record, &body, &has_guid);
    if (!path)
        return error_set(err, FAULT_ROW, "the payload does not start with a zero byte and a schema's id");
    struct schema_answer answer = schema_look_up(config, path, 0, patience);
    if (!answer.schema)
        return error_set(err, answer.kind, "schema %s: %s", strrchr(path, '/') + 1, answer.reason);
    *payload = body;
    return (has_guid && answer.schema->format == SCHEMA_PROTOBUF) ||
           frame_read_body(answer.schema, arena, body, payload, err);
}
