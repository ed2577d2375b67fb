/* One lane of an outbox, as a task. Every fault is retried; none ends it. */
#pragma once

#include "config/config.h"
#include "loop/task.h"
#include "relay/handovers.h"

/* Lanes count from 0. */
struct task *relay_new(const struct kafka_config *kafka, const struct outbox_config *config, unsigned lane,
                       struct handovers *handovers);

/* For a source whose position is kept in Kafka. It fails if another relay is the owner. */
bool relay_set_position(const struct kafka_config *kafka, const struct outbox_config *config,
                        const char *start, struct error *err);
