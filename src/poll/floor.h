/*
 * A lower bound on the id, so that claims need not pass over a long stretch of rows that cannot go: dead ones
 * that an old snapshot keeps, or live ones behind a held key. It is used only while there is such a stretch.
 *
 * The floor never passes an id that can still commit. Whoever draws an id keeps a lock on the sequence until
 * its transaction ends, so once those who had one when an id was seen are gone, nothing lower can appear.
 * What a claim then does not find below that id is not there, until someone makes it pending again, which a
 * sweep finds.
 */
#pragma once

#include "source/source.h"

#define NO_FLOOR INT64_MIN

struct poller;

/* Tells whether a later claim leaves out at least what an earlier one did. */
struct exclusions {
    size_t counts[3];
    uint64_t hash;
};

struct floor {
    const char *id; /* the column in SQL; NULL when this table can have no floor */
    int64_t sequence_file;
    bool engaged;
    usec_t last_took; /* the last claim that was looked into */
    usec_t next_upkeep;

    int64_t of_all;    /* no pending row has this id or a lower one */
    int64_t of_unheld; /* the same for the rows that `left_out` lets through */
    struct exclusions left_out;

    int64_t highest_seen;
    int64_t settled_id; /* no lower id can still commit */
    int64_t awaited_id; /* the next `settled_id`, once the `awaited` transactions have ended */
    char *awaited;

    usec_t sweep_began;
    int64_t sweep_at; /* it works downwards; NO_FLOOR between sweeps */
    int64_t sweep_step;
    int64_t sweep_blocks;
};

bool floor_prepare(struct poller *poller, struct error *err);
void floor_destroy(struct floor *floor);

/* The id above which this claim may start. Call it inside the claim's transaction. */
bool floor_before_claim(struct poller *poller, const struct claim *claim, int64_t *above, struct error *err);

/* For a claim that took its rows in order, and inside its transaction too. */
bool floor_after_claim(struct poller *poller, const struct claim *claim, const struct batch *batch,
                       usec_t took, struct error *err);
