/* The stored form of a dead letter, which docs/runbook.md describes. No I/O. */
#pragma once

#include "base/clock.h"
#include "base/record.h"

/* The relay's headers follow the event's own, and start with this one. */
#define LETTER_ID "outboxd.letter"
#define LETTER_ERROR "outboxd.error"
#define LETTER_TOPIC "outboxd.topic"
#define LETTER_OUTBOX "outboxd.outbox"
#define LETTER_TENANT "outboxd.tenant"
#define LETTER_ROW "outboxd.row"
#define LETTER_ATTEMPTS "outboxd.attempts"
#define LETTER_FAILED_AT "outboxd.failed_at"
#define LETTER_PARTITION "outboxd.partition"
#define LETTER_OFFSET "outboxd.offset"
#define LETTER_TIMESTAMP "outboxd.timestamp"
#define LETTER_SUBJECT "outboxd.subject"
#define LETTER_SCHEMA_VERSION "outboxd.schema_version"
#define LETTER_MESSAGE "outboxd.message"
#define LETTER_FORMAT "outboxd.format"
#define LETTER_PACKED "outboxd.packed"
#define LETTER_PART "outboxd.part"

struct letter {
    const char *owner;  /* the name of the outbox or inbox */
    const char *tenant; /* or NULL */
    struct slice row;   /* its id, or null */
    const char *topic;  /* for its dead letters */
    uint64_t id; /* the same for the same version of a row, so that a repeated letter is known as such */
    struct record record; /* its payload is never encoded */
    struct schema_choice schema;
    bool is_whole_row; /* the payload is, since no record could be made */
    const char *error;
    unsigned attempts;
    usec_t failed_at; /* on the wall clock */
    int64_t offset;   /* where an inbox read it; negative for a row */
};

struct records {
    struct record *items;
    size_t count;
};

struct letter_id {
    char text[17];
};

struct letter_id letter_id(uint64_t id);

/* Parts of `part_bytes`, or for 0 one record. They borrow from the letter. */
struct records letter_records(struct arena *arena, const struct letter *letter, size_t part_bytes);

/* The next `part_bytes` to try after a record of `refused` bytes was too large; 0 when it is hopeless. */
size_t letter_smaller_parts(size_t part_bytes, size_t refused);
