/* Decides which log lines are repeats too many. No I/O. */
#pragma once

#include <stdbool.h>

#include "base/clock.h"

enum {
    LINES_PER_MINUTE = 10,
    FORMATS_TRACKED = 32,
};

struct allowance {
    const char *format;
    usec_t until;
    unsigned used;
    unsigned left_out;
};

/* Starts zeroed. */
struct throttle {
    struct allowance allowances[FORMATS_TRACKED];
};

/* Formats are told apart by address. The first line of a new minute learns how many were left out. */
bool throttle_allows(struct throttle *throttle, const char *format, usec_t now, unsigned *left_out);
