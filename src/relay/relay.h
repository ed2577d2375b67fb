/* One lane of an outbox, as a task. Every fault is retried; none ends it. */
#pragma once

#include "config/config.h"
#include "loop/task.h"
#include "relay/handovers.h"

/* Lanes count from 0. */
struct task *relay_new(const struct kafka_config *kafka, const struct outbox_config *config, unsigned lane,
                       struct handovers *handovers);
