/*
 * A flight is one Kafka record batch. The broker takes or refuses it whole, and a partition has only one
 * under way, so no record can get past an earlier one that failed. Yet a hot key moves a megabyte each round
 * trip.
 *
 * This is the planning alone, without I/O.
 */
#pragma once

#include "kafka/routes.h"

/* What a publisher has learnt of its way to the cluster. It outlasts the producer. */
struct pace {
    size_t wave_bytes;       /* what the link and any quota carry in good time */
    size_t proven_bytes;     /* a larger flight goes alone, as a broker may hang up on it */
    size_t max_flight_bytes; /* 0 unless one has */
    bool one_topic;          /* in a wave, to find which of them may not join a transaction */
};

#define FIRST_PACE ((struct pace){ .wave_bytes = 256 << 10, .proven_bytes = 128 << 10 })

/* Sets `wave_bytes` so that a wave takes about `aim`. */
void pace_adapt(struct pace *pace, size_t bytes, usec_t took, usec_t aim);

/* Puts the first records of each partition on a flight. NULL if there are none. */
struct flight *flights_plan(struct wave wave, struct partition **partitions, struct flight_limits limits,
                            struct pace pace);

/* What became of each of its records, but for the offset. */
struct delivery_report flight_report(const struct flight *flight, struct arena *arena);

/* Frees its partition for the next. */
void flight_free(struct flight *flight);
