/* Reads the committed records of one partition at a time, outside any consumer group. It belongs to one
 * thread. */
#pragma once

#include "kafka/client.h"

DEFINE_SCOPED(rd_kafka_message_t, rd_kafka_message_destroy)

struct reader {
    struct client *client;
    rd_kafka_topic_t *topic;
    int32_t partition; /* negative before the first seek */
};

struct reader *reader_new(const struct kafka_config *kafka, const char *topic, struct error *err);
void reader_free(struct reader *reader);
DEFINE_SCOPED_STRUCT(reader)

/* An offset that is gone means the earliest. */
bool reader_seek(struct reader *reader, int32_t partition, int64_t offset, struct error *err);

/* `message` is the caller's, and NULL if none came in time. */
bool reader_next(struct reader *reader, int timeout_ms, rd_kafka_message_t **message, struct error *err);
