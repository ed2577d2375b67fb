/*
 * A consumer's offsets in its group. Kafka deletes them with their topic, so an offset that has gone is the
 * sign that a topic is a new one. It must be looked at before it is written again.
 */
#pragma once

#include "kafka/consumer.h"

/* Sets `committed` and `reading` in the intakes that have not started. */
bool offsets_find(struct consumer *consumer, struct error *err);

/*
 * Sees whether the offsets are still there, and commits those that have moved. Sets each intake's
 * `is_checked`, which stays false if Kafka does not answer. Fails only if an offset has gone.
 */
bool offsets_check(struct consumer *consumer, struct error *err);

/* Topics that the metadata lacks are left out. */
rd_kafka_topic_partition_list_t *partitions_of(const rd_kafka_metadata_t *metadata, struct names topics);

/* In all partitions of the topics, whichever member has them. */
rd_kafka_topic_partition_list_t *offsets_of_group(struct consumer *consumer, struct names topics,
                                                  struct error *err);

/*
 * An offset's metadata is "outboxd", the time at which its reading began, and the two words of
 * outboxd.inbox_owner(). Fails if an offset has neither of the words of `owner`.
 */
bool offsets_check_owner(const rd_kafka_topic_partition_list_t *offsets, const char *group, const char *owner,
                         struct error *err);
