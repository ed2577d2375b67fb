/* Where the log ended at some past moments, which tells how long a slot has been behind. No I/O. */
#pragma once

#include <stddef.h>

#include "base/clock.h"

enum {
    LAG_SAMPLES_KEPT = 256,
    SAMPLES_PER_LAG = 16, /* they thin out as the lag grows, so it may seem shorter by one such part */
};

/* Starts zeroed. */
struct lag_samples {
    struct lag_sample {
        uint64_t end;
        usec_t time;
    } unreached[LAG_SAMPLES_KEPT];
    size_t count;
};

/* Notes the log's end. Gives the time since the earliest noted end that the slot has yet to reach, or 0. */
usec_t lag_measure(struct lag_samples *samples, uint64_t end, uint64_t confirmed, usec_t now);
