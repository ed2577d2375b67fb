/* A request to stop, which any thread may make and every wait can watch. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "base/clock.h"

struct stop {
    int fd; /* readable once requested */
    atomic_bool requested;
};

void stop_init(struct stop *stop);
void stop_destroy(struct stop *stop);
void stop_request(struct stop *stop);

/* Here and below, a NULL stop is never requested. */
bool stop_requested(const struct stop *stop);

/* For a long wait that must keep something else alive. `tick`, if any, says whether it still has a point. */
struct patience {
    usec_t deadline;
    bool (*tick)(void *context);
    void *context;
};

/* Ask at least every PATIENCE_STEP_MS. */
bool patience_lasts(const struct patience *patience);

enum {
    PATIENCE_STEP_MS = 100,
};

/* Waits until `fd` (-1 for none) has one of poll()'s `events`. False at the deadline or on a request. */
bool stop_wait(const struct stop *stop, int fd, short events, usec_t deadline);
