/* A libFuzzer target for Avro's encoder, whose output must decode: `make fuzz-avro_encoder`. */
#include <assert.h>

#include "avro.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    scoped_struct(arena) arena = arena_new();
    __attribute__((cleanup(output_clear))) struct output datum = { 0 };
    __attribute__((cleanup(output_clear))) struct output again = { 0 };
    struct slice json;
    struct error err;
    const struct avro_type *type = split_input(arena, (struct slice){ (const char *)data, size }, &json);
    if (!type || !avro_encode(type, json, MOST_BYTES, &datum, &err))
        return 0;
    bool decodes = avro_decode(type, (struct slice){ datum.data ?: "", datum.size }, (size_t)MOST_BYTES << 4,
                               &again, &err);
    assert(decodes || strstr(err.message, "too "));
    return 0;
}
