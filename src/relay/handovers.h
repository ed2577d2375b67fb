/*
 * The rows that lanes had in Kafka, and had not settled, when a reload stopped them. Their successors settle
 * those without sending them. Any thread may call these.
 */
#pragma once

#include "config/config.h"
#include "relay/marker.h"

struct handovers;
struct tracker;

struct handovers *handovers_new(void);
void handovers_free(struct handovers *handovers);

/* `table` is the source's. */
void handovers_leave(struct handovers *handovers, const struct outbox_config *config, const char *table,
                     const struct tracker *tracker);

/* Keys may have moved between lanes, so each lane takes all. */
struct marker handovers_take(struct handovers *handovers, struct arena *arena,
                             const struct outbox_config *config, const char *table, unsigned lane);
