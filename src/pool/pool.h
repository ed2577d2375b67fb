/*
 * Runs the lanes, measurers and cleaners of many tables on a few threads, each with one connection and one
 * producer. docs/architecture.md says how.
 */
#pragma once

#include "config/budget.h"
#include "observe/overview.h"
#include "relay/handovers.h"

struct pool;

/* `drain_by` is that of struct task. */
struct pool *pool_new(const struct database_budget *budget, struct handovers *handovers, usec_t drain_by);

/* Until it is stopped or has drained. The heartbeat ends when that of any of its threads does. */
void pool_run(struct pool *pool, const struct stop *stop, struct status_board *heartbeat);

/* From any thread, also after the run. False for an outbox that is not in the pool. */
bool pool_survey(struct pool *pool, struct outbox_overview *outbox);

void pool_free(struct pool *pool);

/* Whether the pool of that budget has any task of the outbox. */
bool pool_has_outbox(const struct database_budget *budget, const struct outbox_config *outbox);

/* How many relays share the outbox's lanes through their pools. It stays 0 behind a pooler. */
bool pool_count_relays(const struct outbox_config *outbox, size_t *count, struct error *err);
