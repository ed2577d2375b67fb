/*
 * A lower bound on the id, so that claims need not pass over a long stretch of rows that cannot go: dead ones
 * that an old snapshot keeps, or live ones behind a held key. It is used only while there is such a stretch.
 *
 * It would let newer rows pass one that an update makes pending, so it needs `insert_only`, or no order to
 * keep.
 *
 * The floor never passes an id that can still commit. Whoever draws an id keeps a lock on the sequence until
 * its transaction ends, so once those who had one when an id was seen are gone, nothing lower can appear.
 *
 * The relay need not have the right to read the sequence, so it goes by the rows. It follows the lowest of
 * the latest ids, which a few that were picked by hand do not move. Claims start a margin below it: a
 * sequence that was set back has to climb through the margin, and a row that is met there brings the floor
 * down before any other is sent. A sweep finds the rows that are lower still.
 */
#pragma once

#include "source/source.h"

#define NO_FLOOR INT64_MIN

enum {
    FLOOR_RECENT_IDS = 64,
};

struct poller;

/* What outlasts one use of the floor. */
struct floor_basis {
    bool is_allowed;
    int64_t margin;
    bool has_misled; /* a row has come up below the floor, so the table's highest ids say nothing */
    int64_t recent[FLOOR_RECENT_IDS];
    size_t recent_count; /* ever noted */
};

/* Tells whether a later claim leaves out at least what an earlier one did. */
struct exclusions {
    size_t counts[3];
    uint64_t hash;
};

struct floor {
    const char *id; /* the column in SQL; NULL when this table can have no floor */
    struct floor_basis basis;
    int64_t sequence_file;
    bool engaged;
    usec_t last_took; /* the last claim that was looked into */
    usec_t next_upkeep;

    int64_t of_all;    /* no pending row has this id or a lower one */
    int64_t of_unheld; /* the same for the rows that `left_out` lets through */
    struct exclusions left_out;
    int64_t of_claim; /* whichever of them the claim under way relies on */

    int64_t highest_seen; /* the sequence has been there */
    int64_t settled_id;   /* no lower id can still commit */
    int64_t awaited_id;   /* the next `settled_id`, once the `awaited` transactions have ended */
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

/* For a claim that took its rows in order, and inside its transaction too. It may empty the batch. */
bool floor_after_claim(struct poller *poller, const struct claim *claim, struct batch *batch, usec_t took,
                       struct error *err);
