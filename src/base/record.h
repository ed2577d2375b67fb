/* A Kafka record. It borrows all that it points to. */
#pragma once

#include <stdint.h>

#include "base/arena.h"
#include "base/slice.h"

enum {
    ANY_PARTITION = -1,
};

struct header {
    struct slice name;
    struct slice value;
};

struct record {
    struct slice topic; /* followed by a NUL */
    struct slice key;
    struct slice payload;
    struct header *headers;
    size_t header_count;
    int32_t partition; /* or ANY_PARTITION */
    int64_t timestamp; /* milliseconds since 1970; 0 is the time of sending */
};

/* Which registered schema a payload is for. A null part has its default. */
struct schema_choice {
    struct slice subject; /* each is followed by a NUL */
    struct slice version;
    struct slice message;
};

/* An upper bound on the bytes that it adds to a Kafka record batch. */
size_t record_size(const struct record *record);

/* The last header of that name, or NULL. */
const struct header *record_header(const struct record *record, const char *name);

struct record record_copy(struct arena *arena, const struct record *record);
