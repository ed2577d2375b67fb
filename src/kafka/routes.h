/* What one producer knows of its topics, and which partition each record goes to. */
#pragma once

#include <uthash.h>

#include "kafka/producer.h"

struct partition {
    struct topic *topic;
    int32_t id;
    struct partition_info info;
    int64_t last_offset;   /* that it has confirmed */
    struct flight *flight; /* the one record batch that it may have under way */
};

struct topic {
    char *name;
    rd_kafka_resp_err_t error; /* from the latest look */
    usec_t stale_at;
    usec_t used_at;
    struct partition **partitions; /* they are never freed before the topic, since flights point to them */
    size_t partitions_allocated;
    size_t partition_count;
    size_t keyless_turn;
    size_t max_flight_bytes; /* learnt from the broker's refusals; 0 before any */
    bool is_provided;        /* one of outboxd's own, and known to be there */
    bool is_replaced;        /* it has been deleted or made anew, so what the producer knows of it is wrong */
    UT_hash_handle hh;
};

struct routes {
    struct producer *producer;
    struct topic *topics;
    bool any_is_replaced;
    usec_t next_glance;
};

void routes_clear(struct routes *routes);
struct topic *routes_topic(struct routes *routes, struct slice name);

/* False if there is no answer. */
bool routes_look_up(struct routes *routes, struct topic *topic, usec_t deadline);

/*
 * Gives each record a partition that can take it now, in an array beside the wave's, or else a report that
 * says why it must wait. A topic is looked up before anything is sent to it, because librdkafka would queue
 * the records of a missing one, and a transaction cannot end while one of its partitions takes none.
 */
struct partition **routes_assign(struct routes *routes, struct wave wave, struct arena *scratch,
                                 usec_t deadline);

/* Learns from a flight that has all its reports. */
void routes_note(struct routes *routes, const struct flight *flight);
