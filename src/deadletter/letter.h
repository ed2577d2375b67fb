/* The stored form of a dead letter, which docs/runbook.md describes. No I/O. */
#pragma once

#include "base/batch.h"
#include "base/clock.h"

/* The relay's headers follow the event's own, and start with this one. */
#define LETTER_ID "outboxd.letter"
#define LETTER_ERROR "outboxd.error"
#define LETTER_TOPIC "outboxd.topic"
#define LETTER_OUTBOX "outboxd.outbox"
#define LETTER_ATTEMPTS "outboxd.attempts"
#define LETTER_FAILED_AT "outboxd.failed_at"
#define LETTER_PARTITION "outboxd.partition"
#define LETTER_OFFSET "outboxd.offset"
#define LETTER_TIMESTAMP "outboxd.timestamp"
#define LETTER_FORMAT "outboxd.format"
#define LETTER_PACKED "outboxd.packed"
#define LETTER_PART "outboxd.part"

struct letter {
    const char *owner; /* the name of the outbox or inbox */
    const char *topic; /* for its dead letters */
    struct event *event;
    struct slice whole_row; /* stands for the payload of an event that is uncomputable */
    usec_t failed_at;       /* on the wall clock */
    const int64_t *offset;  /* where an inbox read it; NULL for a row */
};

struct records {
    struct record *items;
    size_t count;
};

/* The same for the same version of a row, so that a letter that is repeated can be told from a new one. */
const char *letter_id(struct arena *arena, const struct identity *identity);

/* One record, unless the event's `part_bytes` calls for more. They borrow from the event. */
struct records letter_records(struct arena *arena, const struct letter *letter);

/* The next `part_bytes` to try after a record of `refused` bytes was too large; 0 when it is hopeless. */
size_t letter_smaller_parts(size_t part_bytes, size_t refused);
