/*
 * A flight is one Kafka record batch. The broker takes or refuses it whole, and a partition has only one
 * under way, so no record can get past an earlier one that failed. Yet a hot key moves a megabyte each round
 * trip.
 *
 * This is the planning alone, without I/O.
 */
#pragma once

#include "kafka/routes.h"

struct flight_limits {
    size_t records;
    size_t bytes;
    bool one_topic; /* at a time */
};

struct flight {
    struct flight *next;
    struct partition *partition;
    struct event **events; /* gone once the flight outlives its claim */
    size_t count;
    size_t bytes;
    size_t seats; /* lowered by a suspect on board, and by the first record that had to stay behind */

    size_t unreported;
    rd_kafka_resp_err_t error;
    int64_t last_offset;
    uint64_t ticket;
};

/* Puts as many of the first pending events of each partition on a flight as it may carry. NULL when none is
 * left. */
struct flight *flights_plan(struct batch *batch, struct partition **partitions, struct flight_limits limits);

/* Turns what became of a flight into its events' outcomes. Those that remain pending need another one. */
void flight_land(struct flight *flight, struct batch *batch, struct partition **partitions);

/* The same for a flight that is still under way when time is up. */
void flight_outlive(struct flight *flight, struct batch *batch, struct partition **partitions);

/* Frees its partition for the next. */
void flight_free(struct flight *flight);
