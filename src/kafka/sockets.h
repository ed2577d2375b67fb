/*
 * A client's connections, as the kernel sees them. librdkafka times a whole answer, so to it a narrow link is
 * a silent one. Any thread may call these.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/clock.h"

struct socket_closings {
    unsigned answered; /* of connections on which anything had arrived, ever */
    /* These are since sockets_watch(), and in the middle of a large request. */
    unsigned hang_ups;  /* by the broker, on a connection that was made since */
    unsigned cut_short; /* by librdkafka's timeout, though bytes were moving */
};

struct sockets {
    pthread_mutex_t lock;
    struct socket_closings closings;
    struct open_socket *open;
    size_t count;
    uint64_t bytes_of_closed;
};

#define SOCKETS_NONE                      \
    {                                     \
        .lock = PTHREAD_MUTEX_INITIALIZER \
    }

/* As socket() and close(). */
int sockets_open(struct sockets *sockets, int domain, int type, int protocol);
int sockets_close(struct sockets *sockets, int fd);

struct socket_closings sockets_closings(struct sockets *sockets);
void sockets_watch(struct sockets *sockets);

/* All that has ever arrived, parts of answers included. */
uint64_t sockets_received(struct sockets *sockets);

/* Breaks those on which no byte has arrived for so long. librdkafka connects again where it has a need. */
void sockets_break_silent(struct sockets *sockets, usec_t silence);
