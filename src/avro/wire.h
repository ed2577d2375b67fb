/* The pieces of Avro's binary form, which the frame of a Protobuf record uses too. */
#pragma once

#include <stdint.h>

#include "base/memory.h"
#include "base/slice.h"

/* It grows as it is written. Lower `size` to take bytes back, and free `data`. */
struct output {
    char *data;
    size_t size;
    size_t capacity;
};

static inline void output_clear(struct output *out)
{
    free(out->data);
}

/* Gives the place of so many more bytes. */
char *output_extend(struct output *out, size_t size);
void put_bytes(struct output *out, struct slice bytes);
void put_long(struct output *out, int64_t number);

/* Each is false if `rest` ends too soon, or has no such thing. */
bool get_bytes(struct slice *rest, size_t size, struct slice *bytes);
bool get_long(struct slice *rest, int64_t *number);
bool get_counted_bytes(struct slice *rest, struct slice *bytes);
