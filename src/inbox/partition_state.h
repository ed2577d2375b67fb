/* Decides how many of a partition's records go next and when, and so finds the one at fault. No I/O. */
#pragma once

#include "config/config.h"

/* Starts zeroed. */
struct partition_state {
    size_t suspects;   /* one of the first so many records may fail, so the partition goes alone */
    unsigned failures; /* of the first record, alone */
    unsigned attempts; /* those of them that were its own fault */
    usec_t due;
    enum fault kind; /* of the last of them */
    char reason[384];
    int64_t stored_offset; /* the place that the database has */
    int64_t failed_ahead;  /* with `url`: how far the record that has failed is from the first */
};

/* The most records that the partition may put in a batch. */
size_t partition_allowance(const struct partition_state *state);

/* Its first `count` records are done with. */
void partition_pass(struct partition_state *state, size_t count);

/* Its first `count` records were in a batch of several that failed. */
void partition_suspect(struct partition_state *state, size_t count);

/* Its first record failed alone. */
void partition_hold(struct partition_state *state, const struct error *cause,
                    const struct retry_config *retry, usec_t now, unsigned *seed);

/* The next limit on a batch, which keeps a slow handler's transactions near `aim`. */
size_t pace_next(size_t limit, size_t most, size_t count, usec_t took, usec_t aim);
