/* A record's payload on the wire: a zero byte, its schema's id in four, and the body. */
#pragma once

#include "avro/wire.h"
#include "base/record.h"
#include "registry/cache.h"

/*
 * For Protobuf, `message` names the payload's type. Without it that is the one that `subject` ends in, or
 * else the file's first.
 */
bool frame_write(const struct registered_schema *schema, struct slice payload, struct slice subject,
                 struct slice message, size_t most_bytes, struct output *out, struct error *err);

/* JSON for Avro, and otherwise the body as it is. */
bool frame_read_body(const struct registered_schema *schema, struct arena *arena, struct slice body,
                     struct slice *payload, struct error *err);

/* The same for a record of any writer's. Only FAULT_ROW is its own fault. See schema_look_up() for
 * `patience`. */
bool frame_read(const struct registry_config *config, struct arena *arena, const struct record *record,
                usec_t patience, struct slice *payload, struct error *err);

enum {
    FRAME_BYTES = 5,
};
