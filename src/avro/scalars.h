/* Writes the Avro types that have no other inside them. */
#pragma once

#include "avro/schema.h"
#include "avro/wire.h"

/* How well a value suits a type, which decides among a union's branches. */
enum fit {
    FIT_NONE,
    FIT_LOOSE, /* it is rounded, or is text that is taken for bytes, or is a record that lacks members */
    FIT_EXACT,
};

/*
 * A field's default follows the specification's own JSON, which knows no logical types and has a byte for
 * each character. Without a fit, `problem` is set unless the value is of another kind altogether.
 */
enum fit scalar_encode(const struct avro_type *type, const struct json_node *value, bool is_default,
                       struct output *out, const char **problem);
