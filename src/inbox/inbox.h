/*
 * Gives a consumer group's records to an SQL function. A record's claim and its handler share a transaction,
 * and its offset moves only after that, so whatever Kafka repeats takes effect once.
 */
#pragma once

#include "loop/task.h"

/* With a `drain_by` it ends once its partitions are done. */
struct task *inbox_new(const struct inbox_config *config);
