/* The questions that a client puts to its cluster. Each ends by its deadline. */
#pragma once

#include "kafka/client.h"

/* Whether the cluster answers. Costs a round trip only when the client is in doubt. */
bool request_answer(struct client *client, bool has_topics, usec_t deadline, struct error *err);

/* Of a topic or a broker. FAULT_TOPIC if the cluster refuses to say. */
bool request_settings(struct client *client, rd_kafka_ResourceType_t type, const char *name,
                      struct arena *arena, struct properties *settings, usec_t deadline, struct error *err);

/* "" if there is none of that name. */
const char *settings_value(struct properties settings, const char *name);

struct new_topic {
    const char *name;
    const struct property *settings; /* ends at a NULL name */
    struct property extras[2];       /* those that have a name */
    int replicas;                    /* 0 for the broker's default */
    bool only_judged;                /* the cluster says whether it would create it, and does not */
};

/* Creates a topic of one partition, unless it exists. */
bool request_topic(struct client *client, struct new_topic wanted, usec_t deadline, struct error *err);

/* Sets each partition's offset to its RD_KAFKA_OFFSET_BEGINNING or its RD_KAFKA_OFFSET_END. */
rd_kafka_resp_err_t request_offsets(struct client *client, rd_kafka_topic_partition_list_t *partitions,
                                    int64_t which, usec_t deadline);

/* Both, of two lists of the same partitions. It waits for a leader that is just taking over. */
rd_kafka_resp_err_t request_bounds(struct client *client, rd_kafka_topic_partition_list_t *starts,
                                   rd_kafka_topic_partition_list_t *ends, usec_t deadline);

/*
 * The end of one partition, or -1 if there is no answer. Once its queue has been full, librdkafka sleeps for
 * up to a second before it fetches again. Like any request to that broker, this wakes it.
 */
int64_t request_end(struct client *client, const char *topic, int32_t partition, usec_t deadline);
