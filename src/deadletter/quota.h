/* How many dead letters the last minute has seen. No I/O. */
#pragma once

#include <stddef.h>

#include "base/clock.h"

enum {
    QUOTA_SECONDS = 61, /* so that no stretch of a minute, wherever it starts, goes over */
};

struct quota {
    unsigned per_minute;
    struct {
        int64_t second;
        size_t spent;
    } recent[QUOTA_SECONDS];
};

size_t quota_left(const struct quota *quota, usec_t now);
void quota_spend(struct quota *quota, size_t letters, usec_t now);
