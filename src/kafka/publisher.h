/* Sends batches through an idempotent producer, which it replaces when it must. It belongs to one thread. */
#pragma once

#include "base/batch.h"
#include "base/topic.h"
#include "config/config.h"

struct publisher;

struct publisher *publisher_new(const struct kafka_config *kafka, const struct outbox_config *outbox);
void publisher_free(struct publisher *publisher);
DEFINE_SCOPED_STRUCT(publisher)

/* Whether Kafka answers. Nothing below may be called before this has succeeded. */
bool publisher_ready(struct publisher *publisher, usec_t deadline, struct error *err);

/* Gives an outcome to each pending event that could not be sent now, and sends nothing. */
void publisher_route(struct publisher *publisher, struct batch *batch, usec_t deadline);

/*
 * Sends the pending events, in order per key, and gives each an outcome. Those that Kafka has not answered by
 * the deadline stay in flight: the producer goes on trying, without duplicates, and ends with a late report.
 */
void publisher_deliver(struct publisher *publisher, struct batch *batch, usec_t deadline);

struct late_report {
    uint64_t ticket;
    bool delivered;
    char topic[TOPIC_NAME_MAX + 1];
    int32_t partition;
};

/* Takes the next one, if there is one. */
bool publisher_late_report(struct publisher *publisher, struct late_report *report);

/* See client_create_topic(). */
bool publisher_create_topic(struct publisher *publisher, const char *name, const struct property *settings,
                            usec_t deadline, struct error *err);
