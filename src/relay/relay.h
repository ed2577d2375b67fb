/* Relays one outbox, on the calling thread. Every fault is retried; none ends it. */
#pragma once

#include "base/stop.h"
#include "config/config.h"
#include "observe/status.h"

struct relay_job {
    const struct kafka_config *kafka;
    const struct outbox_config *outbox;
    const struct stop *stop;
    struct status_board *board;
    usec_t drain_by; /* ends once nothing is pending, and at this time at the latest; 0 runs until stopped */
    unsigned lane;   /* from 0 */
};

void relay_run(struct relay_job job);
