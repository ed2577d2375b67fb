/* A libFuzzer target for Avro's decoder, whose output must be JSON: `make fuzz-avro_decoder`. */
#include <assert.h>

#include "avro.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    scoped_struct(arena) arena = arena_new();
    __attribute__((cleanup(output_clear))) struct output json = { 0 };
    struct slice datum;
    struct error err;
    const struct avro_type *type = split_input(arena, (struct slice){ (const char *)data, size }, &datum);
    if (!type || !avro_decode(type, datum, MOST_BYTES, &json, &err))
        return 0;
    bool is_json = json_tree_parse(arena, (struct slice){ json.data, json.size }, &err) != NULL;
    assert(is_json || strstr(err.message, "deep"));
    return 0;
}
