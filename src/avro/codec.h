/*
 * Between JSON as applications write it and Avro's binary form; docs/registry.md has the rules. Each appends
 * to `out`, which may not grow past `most_bytes`. An error is FAULT_ROW, and quotes no value.
 */
#pragma once

#include "avro/schema.h"
#include "avro/wire.h"

bool avro_encode(const struct avro_type *type, struct slice json, size_t most_bytes, struct output *out,
                 struct error *err);
bool avro_decode(const struct avro_type *type, struct slice datum, size_t most_bytes, struct output *out,
                 struct error *err);
