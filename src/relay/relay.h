/* One lane of an outbox, as a task. Every fault is retried; none ends it. */
#pragma once

#include "config/config.h"
#include "kafka/publisher.h"
#include "loop/task.h"
#include "relay/handovers.h"

/* Lanes count from 0. */
struct task *relay_new(const struct outbox_config *config, unsigned lane, struct handovers *handovers);

/* The next four are for a lane whose config has a lent connection. */

/* For each step; then take it back with NULL. While the lane awaits Kafka, it must be the same one. */
void relay_lend_publisher(struct task *task, struct publisher *publisher);

/* Of that publisher's, between steps. It may be another lane's. */
void relay_take_report(struct task *task, const struct delivery_report *report);

struct relay_outlook {
    bool awaits_kafka;
    bool is_idle;           /* it has nothing to do or to remember until a row comes */
    const char *glance_sql; /* then, if not NULL, this finds such a row */
};

struct relay_outlook relay_outlook(struct task *task);

/* -1 if they cannot be counted. */
int64_t relay_count_pending(struct task *task);

/* For a source whose position is kept in Kafka. It fails if another relay is the owner. */
bool relay_set_position(const struct outbox_config *config, const char *start, struct error *err);

/* Dead-letters every row that the config selects, until none is left. `letter` is the last one's ID, or 0. */
bool relay_skip(const struct outbox_config *config, usec_t deadline, uint64_t *letter, struct error *err);
