#pragma once

#include "base/record.h"
#include "base/stop.h"
#include "config/config.h"

#define LATEST_OF_ALL INT64_MAX

struct latest {
    struct slice value; /* null if there is none */
    bool may_have_gone; /* there is none, and Kafka has deleted records of the topic */
};

/*
 * The last committed value of the record's key in partition 0 of its topic. `end` is the offset of a
 * committed record, before which it looks. With LATEST_OF_ALL the topic may be missing.
 */
bool latest_value(const struct kafka_config *kafka, const struct record *record, int64_t end,
                  const struct patience *patience, struct arena *arena, struct latest *latest,
                  struct error *err);
