/* The kinds of worker, and which of them a config calls for. A new kind needs adding here alone. */
#pragma once

#include "service/worker.h"

struct jobs {
    struct job *items; /* the caller frees them */
    size_t count;
};

/* `drain_by` is that of struct task. */
struct jobs jobs_for(const struct config *config, usec_t drain_by);
