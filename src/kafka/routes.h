/* What one producer knows of its topics, and which partition each record goes to. */
#pragma once

#include <uthash.h>

#include "base/batch.h"
#include "kafka/client.h"

struct flight;

struct partition {
    struct topic *topic;
    int32_t id;
    bool has_leader;
    bool lacks_replicas;   /* in sync, so that its leader would refuse records */
    struct flight *flight; /* the one record batch that it may have under way */
};

struct topic {
    char *name;
    rd_kafka_topic_t *handle;
    rd_kafka_resp_err_t error; /* from the latest look */
    usec_t stale_at;
    struct partition **partitions;
    size_t partitions_allocated; /* they are never freed before the topic, since flights point to them */
    size_t partition_count;
    size_t keyless_turn;
    size_t batch_limit; /* bytes, learnt from the broker's refusals; 0 before any */
    UT_hash_handle hh;
};

struct routes {
    struct client *client;
    struct topic *topics;
};

/* Before the client is freed. */
void routes_clear(struct routes *routes);

size_t routes_topic_count(const struct routes *routes);

/* Whether the topic is known to exist, without another look. */
bool routes_trusts(const struct routes *routes, const char *name);

/*
 * Gives each pending event a partition that can take it now, in an array beside the events, or else an
 * outcome that says why it must wait. A topic is looked up before anything is sent to it, because librdkafka
 * would queue the records of a missing one, and a transaction cannot end while one of its partitions takes
 * none.
 */
struct partition **routes_assign(struct routes *routes, struct batch *batch, usec_t deadline);
