/* What the files of the inbox share. */
#pragma once

#include "deadletter/quota.h"
#include "inbox/handler.h"
#include "inbox/inbox.h"
#include "inbox/standing.h"
#include "kafka/consumer.h"
#include "kafka/publisher.h"

struct inbox {
    struct inbox_job job;
    const struct inbox_config *config;
    struct handler *handler;   /* NULL while there is no connection */
    struct consumer *consumer; /* NULL while it is out of the group */
    bool lacks_a_topic;

    struct standing *standings; /* beside the consumer's intakes */
    int64_t *stored_offsets;    /* likewise: what the database has */
    unsigned generation;        /* the consumer's, when they were made */
    size_t next_turn;           /* the partition that starts the next batch */
    size_t limit;               /* on a batch's records: see pace_next() */

    int64_t recalled; /* how many offsets back: see recall.h */
    bool has_recalled_all;

    struct publisher *publisher; /* NULL unless there was a letter lately */
    usec_t last_letter;
    struct quota quota;

    unsigned failures; /* of the whole inbox, in a row */
    unsigned seed;
    struct status status;
    usec_t next_post;
    usec_t next_survey;
    usec_t trouble_logged_at;
};

static inline struct standing *standing_of(const struct inbox *inbox, const struct intake *intake)
{
    return &inbox->standings[intake - inbox->consumer->intakes];
}

static inline int64_t *stored_offset_of(const struct inbox *inbox, const struct intake *intake)
{
    return &inbox->stored_offsets[intake - inbox->consumer->intakes];
}

/* For a long wait for Kafka: it keeps the handler's connection, and ends with the inbox. */
struct patience inbox_patience(struct inbox *inbox);
