/*
 * A member of a consumer group. It keeps the committed records that it has read in a queue for each
 * partition, and the group's offset never passes one that is still there. It belongs to one thread.
 */
#pragma once

#include "kafka/witness.h"

struct fetched {
    struct fetched *next;
    const rd_kafka_message_t *message;
    rd_kafka_event_t *owner; /* of the message */
};

struct intake {
    const char *topic;
    int32_t partition;
    struct fetched *first;
    struct fetched *last;
    size_t count;
    size_t bytes;
    size_t ready;     /* of `count`, the first ones that are known not to be from a topic made anew */
    int64_t position; /* after what has been read; negative until that is known */
    int64_t end;      /* as far as is known */
    bool at_end;
    bool paused; /* until its queue is empty */

    bool has_started; /* set by the owner, with `position`, `witness` and `reading`: see consumer_start() */
    bool is_assigned;
    bool can_pause;
    struct witness witness; /* the last record that is done with */

    char reading[48];            /* the metadata of the group's offset */
    int64_t committed;           /* that offset, as last seen; negative for none */
    rd_kafka_resp_err_t refusal; /* of the request for it */
    bool is_checked;
};

static inline int64_t intake_first_undone(const struct intake *intake)
{
    return intake->first ? intake->first->message->offset : intake->position;
}

struct consumer {
    struct client *client;
    rd_kafka_queue_t *events;
    int news_fd;   /* readable once there is more to poll, unless `has_more` says so already */
    bool has_more; /* the last poll stopped before it had read all that had arrived */
    rd_kafka_topic_partition_list_t *assignment;
    struct intake *intakes; /* a rebalance replaces them all, and drops their records */
    size_t intake_count;
    unsigned generation;   /* counts those replacements */
    bool has_joined;       /* and is in no rebalance */
    size_t streak;         /* bytes read since librdkafka last had nothing to give */
    usec_t checked_at;     /* the group's offsets */
    size_t checked_events; /* in librdkafka's queue since before then */
    usec_t watched_at;     /* the connections */
    usec_t fed_at;         /* when it last had a record to give, or none to expect */
    bool is_unanswered;    /* the last check was */
    bool is_outdated;      /* it has read a topic that is no longer there */
};

struct consumer *consumer_new(const struct kafka_config *kafka, const char *group, struct names topics,
                              struct error *err);

/* Commits the offsets and leaves the group, if Kafka answers in time. */
void consumer_free(struct consumer *consumer);

/*
 * Reads what has arrived, up to the limits.
 * After FAULT_TOPIC it goes on with the other topics, unless it is outdated. Otherwise it must be replaced.
 */
bool consumer_poll(struct consumer *consumer, size_t records, size_t bytes, struct error *err);

/* Fetches the partitions that have started. A rebalance starts none. */
void consumer_start(struct consumer *consumer);

/* NULL if it is not this member's. */
struct intake *consumer_intake(const struct consumer *consumer, const char *topic, int32_t partition);

/* Drops the first records of the queue, and lets the group's offset pass them. */
void consumer_advance(struct consumer *consumer, struct intake *intake, size_t count);

/* Whether Kafka answers, and gives the records that it has. */
bool consumer_reach(struct consumer *consumer, usec_t deadline, struct error *err);

void consumer_pause(struct consumer *consumer, struct intake *intake);

/* Asks for the partition's end, which is otherwise learnt only by fetching. */
void consumer_find_end(struct consumer *consumer, struct intake *intake);

/* The offsets that are left in this member's partitions. */
int64_t consumer_lag(struct consumer *consumer);
