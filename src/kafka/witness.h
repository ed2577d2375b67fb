/*
 * One record, remembered so that its topic can be told from a new one of the same name. Kafka has an id for
 * that, which librdkafka gives only from 2.3 on.
 */
#pragma once

#include "kafka/reader.h"

struct witness {
    int64_t offset; /* negative if there is none */
    int64_t timestamp;
    int64_t hash;
};

#define NO_WITNESS ((struct witness){ .offset = -1 })

struct witness witness_of(const rd_kafka_message_t *message);

/* The last record before that offset, if the partition still has one. */
bool witness_find(struct reader *reader, int32_t partition, int64_t before, const struct patience *patience,
                  struct witness *witness, struct error *err);

enum sameness {
    PARTITION_SAME,
    PARTITION_UNCLEAR,
    PARTITION_OTHER,
};

/* Whether this is still the partition in which the witness was met. */
bool witness_judge(struct reader *reader, int32_t partition, struct witness witness,
                   const struct patience *patience, enum sameness *sameness, struct error *err);
