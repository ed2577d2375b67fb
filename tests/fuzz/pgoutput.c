/* A libFuzzer target for the parser of the replication stream: `make fuzz-pgoutput`. */
#include "wal/pgoutput.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_inside(struct slice part, struct slice whole)
{
    assert(!part.data || (part.data >= whole.data && part.data + part.size <= whole.data + whole.size));
}

/* What was accepted can be walked to its very end without another check. */
static void check_items(struct pgoutput message, struct slice bytes)
{
    for (size_t i = 0; i < message.count; i++)
        if (message.kind == PGOUTPUT_INSERT) {
            check_inside(pgoutput_next_value(&message.body), bytes);
        } else {
            const char *name = pgoutput_next_column(&message.body).name;
            assert(name);
            check_inside(slice_of(name), bytes);
        }
    assert(message.body.data && message.body.size == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice bytes = { (const char *)data, size };
    struct pgoutput message;
    struct error err;
    if (!pgoutput_parse(bytes, &message, &err))
        return 0;

    check_inside(slice_of(message.schema), bytes);
    check_inside(slice_of(message.name), bytes);
    check_inside(message.body, bytes);
    if (message.kind == PGOUTPUT_RELATION || message.kind == PGOUTPUT_MESSAGE)
        assert(message.name && message.body.data);
    if (message.kind == PGOUTPUT_RELATION || message.kind == PGOUTPUT_INSERT)
        check_items(message, bytes);

    /* A message that was cut short must never pass for a whole one. */
    bytes.size--;
    assert(message.kind == PGOUTPUT_IGNORED || !pgoutput_parse(bytes, &message, &err));
    return 0;
}
