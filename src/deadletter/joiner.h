/* Turns the records of a dead-letter topic back into letters: the reverse of letter.h. No I/O. */
#pragma once

#include "base/record.h"

enum {
    LETTER_ID_LENGTH = 16,
};

/* It owns all that it points to. */
struct dead_letter {
    struct arena *arena;
    const char *id;
    const char *tenant; /* or NULL */
    struct slice row;   /* its id; null in an inbox's letter, and in one from 0.1 */
    struct slice error;
    struct slice failed_at; /* RFC 3339 in UTC, so it sorts as text */
    int64_t attempts;
    int64_t offset; /* where an inbox read it; -1 for a row */
    size_t parts;
    bool is_whole_row;    /* the record's payload is the row as JSON, and its other values may be missing */
    struct record record; /* as it was meant to go out, but not encoded */
    struct schema_choice schema;
};

void dead_letter_free(struct dead_letter *letter);
DEFINE_SCOPED_STRUCT(dead_letter)

/* Its `id` header, or null. */
struct slice letter_event_id(const struct dead_letter *letter);

bool letter_id_is_legal(struct slice id);

struct joiner {
    const char *owner;    /* the name of the outbox whose letters are wanted */
    size_t foreign;       /* records that were someone else's letters, or none */
    struct draft *drafts; /* split letters that lack parts so far */
};

/* Gives the letter that this record completes, if any. Feed it a partition's records in their order. */
struct dead_letter *joiner_add(struct joiner *joiner, const struct record *record);

/* Forgets the letters that lack parts. Their rows were not settled, and so get another letter. */
void joiner_clear(struct joiner *joiner);
