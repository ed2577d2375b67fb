/* A thread with a config that never changes, a way to stop it, and a heartbeat. For the main thread. */
#pragma once

#include <pthread.h>

#include "base/stop.h"
#include "config/config.h"
#include "pool/pool.h"

struct worker;
struct job;

enum duty {
    DUTY_DELIVER, /* its state is its outbox's, and the daemon runs for as long as one of these does */
    DUTY_ASSIST,
    DUTY_REPORT, /* stopped last, to pass on what the others did while they stopped */
};

struct job_kind {
    enum duty duty;
    /* Runs on the worker's thread until it is stopped, and posts to the board as it goes. */
    void (*run)(struct worker *worker);
    /* Whether a reload may leave the worker of one job running in place of the other. */
    bool (*is_same)(const struct job *a, const struct job *b);
    /* The longest that a sound worker goes without a heartbeat, whatever the servers do. */
    usec_t (*longest_silence)(const struct job *job);
    bool is_pool; /* its subject is a database_budget */
};

struct job {
    const struct job_kind *kind;
    const struct config *config;
    const void *subject; /* the part of the config that it is about; its kind knows the type */
    const char *name;    /* of its outbox or inbox, or NULL */
    unsigned lane;
    usec_t claim_timeout; /* of a lane or an inbox */
    usec_t drain_by;      /* see struct task */
    struct handovers *handovers;
};

struct worker {
    struct job job;
    struct stop stop;
    struct status_board board;
    struct pool *pool; /* or NULL */
    usec_t longest_silence;
    pthread_t thread;
    atomic_bool finished;
    int finished_fd;
};

/* The job's config must outlive it. When it has finished, it adds to the eventfd `finished_fd`. */
struct worker *worker_start(struct job job, int finished_fd);

bool worker_is_stuck(struct worker *worker);

/* Stops it, and waits for that. */
void worker_free(struct worker *worker);
