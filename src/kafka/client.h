/* A librdkafka handle that knows whether the cluster answers, and why not. It belongs to one thread. */
#pragma once

#include <librdkafka/rdkafka.h>

#include "config/config.h"
#include "kafka/sockets.h"

DEFINE_SCOPED(rd_kafka_topic_partition_list_t, rd_kafka_topic_partition_list_destroy)
DEFINE_SCOPED(rd_kafka_queue_t, rd_kafka_queue_destroy)
DEFINE_SCOPED(rd_kafka_event_t, rd_kafka_event_destroy)

typedef void report_fn(rd_kafka_t *handle, const rd_kafka_message_t *message, void *client);

struct client {
    rd_kafka_t *handle;
    const struct kafka_config *config;
    bool in_doubt;       /* ask the cluster before relying on it */
    bool was_unanswered; /* when it was last in doubt */
    char complaint[512]; /* librdkafka's latest */
    usec_t throttle;     /* the longest pause that a broker has asked for */
    struct sockets sockets;
    struct token_supply *tokens; /* or NULL */
};

struct client_options {
    rd_kafka_type_t type;
    const struct property *defaults; /* the config's properties override these; ends at a NULL name */
    const struct property *required; /* and these override the config's */
    report_fn *on_report;
};

struct client *client_new(const struct kafka_config *config, const struct client_options *options,
                          struct error *err);
void client_free(struct client *client);
DEFINE_SCOPED_STRUCT(client)

/* The same without waiting for the library, where the process goes on. */
void client_abandon(struct client *client);

/* Describes a call that the cluster did not answer, and leaves the client in doubt. Returns false. */
bool client_outage(struct client *client, rd_kafka_resp_err_t code, struct error *err);

/* A numeric property's value in force. */
size_t client_limit(const struct client *client, const char *property);
