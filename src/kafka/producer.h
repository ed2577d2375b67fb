/* All that the publisher asks of librdkafka. It decides nothing, and belongs to one thread. */
#pragma once

#include <librdkafka/rdkafka.h>

#include "base/stop.h"
#include "config/config.h"
#include "kafka/own_topics.h"
#include "kafka/sockets.h"
#include "kafka/wave.h"

/* One record batch, which a broker takes or refuses whole. */
struct flight {
    struct flight *prev;
    struct flight *next;
    struct partition *route;
    const char *topic;
    int32_t partition;
    struct outgoing **records; /* NULL once it has outlived its wave */
    size_t count;
    size_t bytes;
    size_t max_records;
    uint64_t ticket;

    /* The producer sets these. */
    size_t unreported;
    rd_kafka_resp_err_t error;
    int64_t last_offset;
};

struct producer_options {
    const char *transactional_id; /* or NULL */
    usec_t longest_transaction;
    usec_t request_timeout;
};

/* Of a flight. */
struct flight_limits {
    size_t records;
    size_t bytes;
};

struct producer;

struct producer *producer_new(const struct kafka_config *kafka, struct producer_options options,
                              struct flight_limits *limits, struct error *err);

/* Drops what is in flight, and reports on none of it. Unless `is_last`, the library shuts down by itself. */
void producer_free(struct producer *producer, bool is_last);

/* It has had a fatal error, which is logged, and is good for nothing more. */
bool producer_is_broken(struct producer *producer);

/* Whether the cluster answers. That costs a round trip only after producer_doubt(), or an outage. */
bool producer_answers(struct producer *producer, usec_t deadline, struct error *err);
void producer_doubt(struct producer *producer);

struct partition_info {
    bool has_leader;
    bool lacks_replicas; /* in sync, so that its leader would refuse records */
};

struct topic_info {
    rd_kafka_resp_err_t error;
    struct partition_info *partitions;
    size_t partition_count;
};

/* False if there is no answer. It may have the broker create the topic. */
bool producer_look_up(struct producer *producer, const char *topic, struct arena *arena,
                      struct topic_info *info, usec_t deadline);

/* own_topic_provide() through this producer. */
bool producer_provide_topic(struct producer *producer, struct own_topic topic, enum retention *retention,
                            usec_t deadline, struct error *err);

/* Copies the records of flights whose topics were looked up. A flight may leave with only its first ones. */
void producer_send(struct producer *producer, struct flight *flights);

struct producer_news {
    usec_t throttle; /* the longest pause that a broker has asked for since the last call */
    struct socket_closings closings;
};

/* Takes reports until a flight has all of its own, or until the deadline. */
struct producer_news producer_poll(struct producer *producer, usec_t deadline);

/* From here on, hang-ups and timeouts are counted anew. */
void producer_watch_connections(struct producer *producer);

enum transaction_step {
    TRANSACTION_FENCE,
    TRANSACTION_BEGIN,
    TRANSACTION_COMMIT,
    TRANSACTION_ABORT,
};

/* After RD_KAFKA_RESP_ERR__TIMED_OUT the step is still under way, and the same call goes on with it. */
rd_kafka_resp_err_t producer_transact(struct producer *producer, enum transaction_step step, usec_t deadline,
                                      struct error *err);
