/* An Avro schema, read from its JSON. It never changes afterwards, so any thread may use it. */
#pragma once

#include "avro/json_tree.h"

enum avro_kind {
    AVRO_NULL,
    AVRO_BOOLEAN,
    AVRO_INT,
    AVRO_LONG,
    AVRO_FLOAT,
    AVRO_DOUBLE,
    AVRO_BYTES,
    AVRO_STRING,
    AVRO_RECORD,
    AVRO_ENUM,
    AVRO_FIXED,
    AVRO_ARRAY,
    AVRO_MAP,
    AVRO_UNION,
};

extern const char *const avro_kind_names[];

enum logical_type {
    LOGICAL_NONE, /* also for one that is unknown or unfit, as the specification asks */
    LOGICAL_DECIMAL,
    LOGICAL_BIG_DECIMAL,
    LOGICAL_UUID,
    LOGICAL_DURATION,
    LOGICAL_DATE,
    LOGICAL_TIME,
    LOGICAL_TIMESTAMP,
    LOGICAL_LOCAL_TIMESTAMP,
};

/* A record's field, an enum's symbol or a union's branch. */
struct avro_part {
    struct slice name;
    const struct avro_type *type;
    const struct json_node *fallback; /* a field's default, or NULL */
};

struct avro_type {
    enum avro_kind kind;
    const char *name; /* its full name, or else its kind's */
    struct avro_part *parts;
    size_t part_count;
    const struct avro_type *items; /* of an array or a map */
    size_t size;                   /* of a fixed */

    enum logical_type logical;
    int precision;
    int scale; /* of a decimal; for a time, the digits of a second's fraction */
};

/* The named types so far. It starts with only its arena, which gets everything. */
struct avro_names {
    struct arena *arena;
    struct avro_name *first;
    size_t count;
};

/* Read the schemas that it refers to first, with the same names. */
const struct avro_type *avro_schema_read(struct avro_names *names, struct slice text, struct error *err);
