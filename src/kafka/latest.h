#pragma once

#include "base/record.h"
#include "base/stop.h"
#include "config/config.h"

/*
 * The last committed value of the record's key in partition 0 of its topic, or null. `end` is the offset of a
 * committed record, before which it looks.
 */
bool latest_value(const struct kafka_config *kafka, const struct record *record, int64_t end,
                  const struct patience *patience, struct arena *arena, struct slice *value,
                  struct error *err);
