/* What a worker is doing: written by the worker, and read as a copy by any other thread. */
#pragma once

#include <pthread.h>
#include <stdint.h>

#include "base/clock.h"
#include "base/error.h"

enum {
    HELD_SHOWN = 20,
    MOST_COUNTED = 1000000, /* of a backlog */
};

enum state {
    STATE_STARTING,
    STATE_RELAYING,
    STATE_STANDBY, /* another relay owns the outbox */
    STATE_OUTAGE,  /* a server does not answer */
    STATE_STOPPED, /* the outbox itself cannot work */
};

/* Printable text, cut to fit. */
struct held_row {
    char row[96];
    char topic[256];
    char key[96];
    char reason[384];
    unsigned attempts;
};

struct status {
    enum state state;
    struct error trouble; /* the cause of an outage or a stop */
    usec_t heartbeat;
    uint64_t published;
    uint64_t dead_letters;
    int64_t left; /* the rows still pending when `run --once` ended; -1 if they could not be counted */
    size_t held;
    struct held_row longest_held[HELD_SHOWN];
};

struct status_board {
    pthread_mutex_t mutex;
    struct status status;
};

void status_post(struct status_board *board, const struct status *status);
void status_read(struct status_board *board, struct status *status);
