#pragma once

#include <stdint.h>

#include "avro/schema.h"

enum schema_format {
    SCHEMA_AVRO,
    SCHEMA_PROTOBUF,
    SCHEMA_JSON,
};

/* As a registry has it. It never changes. */
struct registered_schema {
    struct arena *arena; /* owns everything here */
    int32_t id;
    enum schema_format format;
    struct slice text;
    const struct avro_type *avro; /* for that format */
};
