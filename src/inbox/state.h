/* What the files of the inbox share. */
#pragma once

#include "deadletter/quota.h"
#include "deadletter/writer.h"
#include "inbox/handler.h"
#include "inbox/inbox.h"
#include "inbox/partition_state.h"
#include "kafka/consumer.h"
#include "kafka/publisher.h"

struct inbox_letters {
    struct publisher *publisher;  /* NULL unless there was a letter lately */
    struct letter_writer *writer; /* of the one that is under way, or NULL */
    uint64_t id;                  /* of that */
    usec_t used_at;
    struct quota quota;
};

struct inbox {
    struct task task;
    const struct inbox_config *config;
    struct handler *handler;   /* NULL while there is no connection */
    struct consumer *consumer; /* NULL while it is out of the group */
    bool lacks_a_topic;
    bool has_foreign_group; /* another database's inbox has the same group */
    usec_t check_owner_at;  /* 0 for no further check */

    struct partition_state *partitions; /* beside the consumer's intakes */
    unsigned generation;                /* the consumer's, when they were made */
    size_t next_turn;                   /* the partition that starts the next batch */
    size_t limit;                       /* on a batch's records: see pace_next() */

    struct calls *calls; /* with `url`, once it has partitions: see calls.h */

    int64_t recalled; /* how many offsets back: see recall.h */
    bool has_recalled_all;

    struct inbox_letters letters;
    usec_t next_survey;
};

static inline struct partition_state *state_of(const struct inbox *inbox, const struct intake *intake)
{
    return &inbox->partitions[intake - inbox->consumer->intakes];
}

/* Handles one batch, if any record is due. It fails only for the trouble of the whole inbox. */
bool inbox_round(struct inbox *inbox, struct error *err);

void inbox_report_missing_topic(struct inbox *inbox, const struct error *err);

/* For a long wait for Kafka: it keeps the handler's connection, and ends with the inbox. */
struct patience inbox_patience(struct inbox *inbox);
