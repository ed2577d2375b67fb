/*
 * Which missing ids may be passed. Whoever draws an id keeps a lock on the sequence until its transaction
 * ends. So: note the highest id, then who holds that lock, and wait for those. After that no transaction can
 * commit a lower id that it has drawn itself. No I/O, and no clock.
 */
#pragma once

#include "cursor/ranges.h"

/* An open transaction that has drawn an id, or has written to the table. */
struct holder {
    char transaction[32]; /* as pg_locks has it */
    bool is_prepared;
};

struct holders {
    struct holder *items;
    size_t count;
};

struct horizon {
    int64_t final_to; /* a snapshot that is taken from now on shows every row up to here */
    int64_t awaited_id;
    struct holders awaited;
};

#define NO_HORIZON ((struct horizon){ .final_to = NO_ID })

/* `highest` must have been seen before `holders` were. True if it waits for others now than before. */
bool horizon_update(struct horizon *horizon, int64_t highest, struct holders holders);

void horizon_clear(struct horizon *horizon);
