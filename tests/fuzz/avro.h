/* What the targets for Avro's encoder and decoder share. An input is a schema, a newline, and a value. */
#pragma once

#include "avro/codec.h"

enum {
    MOST_BYTES = 1 << 16,
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline const struct avro_type *split_input(struct arena *arena, struct slice input,
                                                  struct slice *value)
{
    const char *newline = memchr(input.data, '\n', input.size);
    if (!newline)
        return NULL;
    struct slice schema = { input.data, (size_t)(newline - input.data) };
    *value = (struct slice){ newline + 1, input.size - schema.size - 1 };
    struct error err;
    return avro_schema_read(&(struct avro_names){ .arena = arena }, schema, &err);
}
