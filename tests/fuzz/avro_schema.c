/* A libFuzzer target for the readers of Avro and Protobuf schemas: `make fuzz-avro_schema`. */
#include <assert.h>

#include "avro/codec.h"
#include "registry/protobuf.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    scoped_struct(arena) arena = arena_new();
    struct slice text = arena_copy(arena, (struct slice){ (const char *)data, size });
    __attribute__((cleanup(output_clear))) struct output out = { 0 };
    struct error err = { 0 };
    const struct avro_type *type = avro_schema_read(&(struct avro_names){ .arena = arena }, text, &err);
    assert(type || *err.message);
    /* An empty object takes every default. */
    if (type)
        avro_encode(type, slice_of("{}"), 1 << 16, &out, &err);
    protobuf_put_indexes(text, slice_of("a.B.C"), &out);
    return 0;
}
