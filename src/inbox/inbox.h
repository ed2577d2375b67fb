/*
 * Gives a consumer group's records to an SQL function. A record's claim and its handler share a transaction,
 * and its offset moves only after that, so whatever Kafka repeats takes effect once.
 */
#pragma once

#include "base/stop.h"
#include "config/config.h"
#include "observe/status.h"

struct inbox_job {
    const struct kafka_config *kafka;
    const struct inbox_config *inbox;
    const struct stop *stop;
    struct status_board *board;
    usec_t drain_by; /* 0 runs until stopped; else it ends once its partitions are done, or at this time */
};

/* Runs on the calling thread. Every fault is retried. */
void inbox_run(struct inbox_job job);
