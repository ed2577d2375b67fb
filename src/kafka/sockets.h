/*
 * A client's connections, as the kernel sees them. librdkafka times a whole answer, so to it a narrow link is
 * a silent one. Any thread may call these.
 */
#pragma once

#include <pthread.h>
#include <stdint.h>

#include "base/clock.h"

struct sockets {
    pthread_mutex_t lock;
    int *fds;
    size_t count;
    uint64_t bytes_of_closed;
};

#define SOCKETS_NONE { .lock = PTHREAD_MUTEX_INITIALIZER }

/* As socket() and close(). */
int sockets_open(struct sockets *sockets, int domain, int type, int protocol);
int sockets_close(struct sockets *sockets, int fd);

/* All that has ever arrived, parts of answers included. */
uint64_t sockets_received(struct sockets *sockets);

/* Breaks those on which no byte has arrived for so long. librdkafka connects again where it has a need. */
void sockets_break_silent(struct sockets *sockets, usec_t silence);
