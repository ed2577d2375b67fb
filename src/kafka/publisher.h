/* Sends records through an idempotent producer, which it replaces when it must. It belongs to one thread. */
#pragma once

#include "base/stop.h"
#include "kafka/own_topics.h"
#include "kafka/wave.h"

struct publisher;

/*
 * Waves are kept to a quarter of `claim_timeout`. With a transactional id, which it copies, records go out
 * only between publisher_begin() and publisher_end().
 */
struct publisher *publisher_new(const struct kafka_config *kafka, const char *transactional_id,
                                usec_t claim_timeout);
void publisher_free(struct publisher *publisher);
DEFINE_SCOPED_STRUCT(publisher)

/* Drops the producer and all that it has in flight. The next publisher_ready() makes another. */
void publisher_restart(struct publisher *publisher);

/* Whether Kafka answers. Nothing is sent until this has succeeded. */
bool publisher_ready(struct publisher *publisher, usec_t deadline, struct error *err);

/* False without a producer, and in a transaction that has failed. */
bool publisher_takes_records(const struct publisher *publisher);

/* Reports on the records that could not be sent now, and sends nothing. */
void publisher_route(struct publisher *publisher, struct wave wave, usec_t deadline);

/*
 * Sends the first records for each partition, in one round trip, and reports on all. None is delivered unless
 * those before it in the wave that go to the same partition are. Those that Kafka has not answered by the
 * deadline stay in flight: the producer goes on trying, without duplicates, and ends with a late report.
 */
void publisher_send(struct publisher *publisher, struct wave wave, usec_t deadline);

/* For records that have no order to keep: sends again until none is left over, or nothing moves. */
void publisher_send_all(struct publisher *publisher, struct wave wave, usec_t deadline);

/* Takes the next one, if there is one by the deadline. It stands for each record that got its ticket. */
bool publisher_late_report(struct publisher *publisher, struct arena *arena, struct delivery_report *report,
                           usec_t deadline);

/* Whether a late report is still to be taken. */
bool publisher_is_busy(const struct publisher *publisher);

/* A broker has asked for a pause until then, because of a quota. */
usec_t publisher_throttled_until(const struct publisher *publisher);

/* Creates it if it is missing, and finds whether it takes records. `retention` may be NULL. */
bool publisher_provide_topic(struct publisher *publisher, struct own_topic topic, enum retention *retention,
                             usec_t deadline, struct error *err);

/* Transactions. Any of these that fails restarts the publisher, which must then fence again. */

enum transaction_state {
    TRANSACTION_UNFENCED, /* any that was open is lost, and may have committed if it was ending */
    TRANSACTION_NONE,
    TRANSACTION_OPEN,
    TRANSACTION_FAILED, /* a record has, so it takes no more and will be aborted */
};

enum transaction_state publisher_transaction(const struct publisher *publisher);

/* Shuts out every earlier producer with this id, and ends the transaction that it left open. */
bool publisher_fence(struct publisher *publisher, const struct patience *patience, struct error *err);
bool publisher_begin(struct publisher *publisher, struct error *err);

enum ending {
    ENDING_UNDER_WAY, /* call again */
    ENDING_COMMITTED,
    ENDING_ABORTED,
};

/* Once nothing is in flight, commits the transaction, or aborts one that has failed. */
bool publisher_end(struct publisher *publisher, usec_t deadline, enum ending *ending, struct error *err);

/* Fails if the transaction has been open for too long. */
bool publisher_check_age(struct publisher *publisher, struct error *err);
