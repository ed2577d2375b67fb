/* What a claim costs. Work is measured in blocks read, which a slow network or a busy machine does not
 * change. */
#pragma once

#include "poll/rows.h"

enum {
    LONG_STRETCH_BLOCKS = 200,
    DESCENT_BLOCKS = 8, /* the most that it takes to get into an index */
};

struct probe {
    bool found;
    int64_t blocks;
    int64_t dead_blocks; /* those that no visible row accounts for */
};

/* Looks for the claim's first row within the range, and locks nothing. Call it inside a transaction. */
bool probe_claim(struct poller *poller, const struct claim *claim, struct id_range range, struct probe *probe,
                 struct error *err);

/* Whether each claim passes over many dead rows, with no floor to spare it. If so, `advice` says what to do.
 */
bool probe_dead_rows(struct poller *poller, struct error *advice);
