/* A thread that relays one outbox. Its functions are for the main thread. */
#pragma once

#include <pthread.h>

#include "relay/relay.h"

struct worker {
    pthread_t thread;
    struct relay_job job;
    struct stop stop;
    struct status_board board;
    atomic_bool finished;
    int finished_fd;
};

/* The configs must outlive it. When it has finished, it adds to the eventfd `finished_fd`. */
struct worker *worker_start(const struct kafka_config *kafka, const struct outbox_config *outbox,
                            usec_t drain_by, int finished_fd);

/* Stops it, and waits for its batch. */
void worker_free(struct worker *worker);
