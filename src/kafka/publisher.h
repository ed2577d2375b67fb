/* Sends batches through an idempotent producer, which it replaces when it must. It belongs to one thread. */
#pragma once

#include "base/batch.h"
#include "base/stop.h"
#include "config/config.h"

struct publisher;

/* With a transactional id, which it copies, records go out only between publisher_begin() and its end. */
struct publisher *publisher_new(const struct kafka_config *kafka, const char *transactional_id,
                                usec_t longest_transaction);
void publisher_free(struct publisher *publisher);
DEFINE_SCOPED_STRUCT(publisher)

/* Drops the producer and all that it has in flight. The next publisher_ready() makes another. */
void publisher_restart(struct publisher *publisher);

/* Whether Kafka answers. Nothing below may be called before this has succeeded. */
bool publisher_ready(struct publisher *publisher, usec_t deadline, struct error *err);

/* Gives an outcome to each pending event that could not be sent now, and sends nothing. */
void publisher_route(struct publisher *publisher, struct batch *batch, usec_t deadline);

/*
 * Sends the pending events, in order per key, and gives each an outcome. Those that Kafka has not answered by
 * the deadline stay in flight: the producer goes on trying, without duplicates, and ends with a late report.
 */
void publisher_deliver(struct publisher *publisher, struct batch *batch, usec_t deadline);

struct late_report {
    uint64_t ticket;
    bool delivered;
};

/* Takes the next one, if there is one. */
bool publisher_late_report(struct publisher *publisher, struct late_report *report);

/* Creates one of the relay's own topics if it is missing and that is allowed, and finds whether it takes
 * records. */
bool publisher_provide_topic(struct publisher *publisher, const char *name, const struct property *settings,
                             usec_t deadline, struct error *err);

/* Transactions. Any of these that fails restarts the publisher, which must then fence again. */

/* Shuts out every earlier producer with this id, and ends the transaction that it left open. */
bool publisher_fence(struct publisher *publisher, const struct patience *patience, struct error *err);
bool publisher_has_fenced(const struct publisher *publisher);

bool publisher_begin(struct publisher *publisher, struct error *err);

/* A record has failed, so the transaction takes no more and can only be aborted. */
bool publisher_is_spoilt(const struct publisher *publisher);

/* If it fails, the transaction may have committed all the same. */
bool publisher_commit(struct publisher *publisher, usec_t deadline, struct error *err);
bool publisher_abort(struct publisher *publisher, usec_t deadline, struct error *err);
