/* Reads the committed records of one partition at a time, outside any consumer group. It belongs to one
 * thread. */
#pragma once

#include "base/record.h"
#include "base/stop.h"
#include "kafka/client.h"

DEFINE_SCOPED(rd_kafka_message_t, rd_kafka_message_destroy)

/*
 * For a client that fetches. librdkafka's timeout is for a whole answer, however narrow the link, so it is as
 * long as it can be. fetching_watch() takes its place. The smallest message.max.bytes frees fetch.max.bytes.
 */
#define FETCHING_PROPERTIES                                         \
    { "socket.timeout.ms", "300000" }, { "socket.max.fails", "0" }, \
    {                                                               \
        "message.max.bytes", "1000"                                 \
    }

/* Replaces connections that have been silent for the config's socket.timeout.ms, or else for `usual`. */
void fetching_watch(struct client *client, usec_t usual);

struct reader {
    struct client *client;
    rd_kafka_topic_t *topic;
    int32_t partition; /* negative before the first seek */
    bool has_read;     /* the last call gave a record */
    bool at_end;       /* of what the partition holds now */
    int64_t position;  /* after the last record or end that was met; negative before any */

    int64_t *ends; /* of each partition, at the time of the survey */
    int32_t partition_count;
    int64_t offset_count; /* in all of them: no fewer than their records */
    bool has_deletions;   /* one of them starts above 0 */
    int64_t scanned;
    int64_t depth; /* a scan reads only so many offsets at the end of each; 0 for all */
};

struct reader *reader_new(const struct kafka_config *kafka, const char *topic, struct error *err);
void reader_free(struct reader *reader);
DEFINE_SCOPED_STRUCT(reader)

/* An offset that is gone means the earliest. */
bool reader_seek(struct reader *reader, int32_t partition, int64_t offset, struct error *err);

/* `message` is the caller's, and NULL if none came in time. */
bool reader_next(struct reader *reader, int timeout_ms, rd_kafka_message_t **message, struct error *err);

/*
 * Waits for as long as bytes keep coming, and `patience`, if any, lasts. `message` is the caller's, and NULL
 * at the partition's end.
 */
bool reader_await(struct reader *reader, const struct patience *patience, rd_kafka_message_t **message,
                  struct error *err);

/* Finds where each partition ends now. A topic that does not exist has none, and is not created. */
bool reader_survey(struct reader *reader, struct error *err);

/* After a survey, gives all that it found, partition by partition. `message` is the caller's, and NULL at the
 * end. */
bool reader_scan(struct reader *reader, rd_kafka_message_t **message, struct error *err);

/* It borrows from the message, and has no topic. */
struct record message_record(const rd_kafka_message_t *message, struct arena *arena);
