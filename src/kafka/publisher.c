#include "kafka/publisher.h"

#include <inttypes.h>
#include <sys/param.h>
#include <utlist.h>

#include "base/text.h"
#include "kafka/errors.h"
#include "kafka/flight.h"
#include "kafka/requests.h"
#include "observe/log.h"

DEFINE_SCOPED(rd_kafka_error_t, rd_kafka_error_destroy)

/* librdkafka wants a transaction to outlast socket.timeout.ms. */
#define TRANSACTION_GRACE (15 * SECOND)
#define NEW_TOPIC_SPREADS_WITHIN SECOND

enum {
    /* The request's and the record batch's own headers. */
    BATCH_FRAMING = 512,
    /* librdkafka never frees what it knows of a topic, about 10 KB. */
    MAX_TOPICS_PER_PRODUCER = 2000,
};

struct publisher {
    const struct kafka_config *kafka;
    struct client *client;
    struct routes routes;
    struct flight_limits limits;
    struct flight *late; /* flights that outlived their claim */
    uint64_t last_ticket;
    struct late_report *reports;
    size_t report_count;
    char *transactional_id;
    usec_t longest_transaction;
    bool has_fenced;
    bool spoilt;
};

static void on_report(rd_kafka_t *handle, const rd_kafka_message_t *message, void *client)
{
    (void)client;
    struct flight *flight = message->_private;
    /* librdkafka can report success, with no offset, for a record that is not in the log. */
    rd_kafka_resp_err_t error = message->err ?: message->offset < 0 ? RD_KAFKA_RESP_ERR__NO_OFFSET : 0;
    flight->error = flight->error ?: error;
    flight->last_offset = message->offset;
    if (--flight->unreported == 0)
        rd_kafka_yield(handle); /* or rd_kafka_flush() would go on to wait for the late flights */
}

static bool open_producer(struct publisher *publisher, struct error *err)
{
    scoped(char) longest =
        text_format("%" PRId64, (publisher->longest_transaction + TRANSACTION_GRACE) / MILLISECOND);
    const struct property defaults[] = {
        { "transaction.timeout.ms", longest },
        /* Each topic says what is too large, up to the 100 MiB at which a broker only hangs up. */
        { "message.max.bytes", "96000000" },
        { "linger.ms", "0" },
        { "batch.num.messages", "100000" },
        { "queue.buffering.max.messages", "10000000" },
        { "request.timeout.ms", "10000" },
        { "topic.metadata.propagation.max.ms", "1000" },
        { 0 },
    };
    const struct property required[] = {
        { "enable.idempotence", "true" },
        { "message.timeout.ms", "0" }, /* a record that timed out may be in the log, or not */
        { publisher->transactional_id ? "transactional.id" : NULL, publisher->transactional_id },
        { 0 },
    };
    struct client_options options = { RD_KAFKA_PRODUCER, defaults, required, on_report };
    struct client *client = client_new(publisher->kafka, &options, err);
    if (!client)
        return false;

    size_t batch_bytes = MIN(client_limit(client, "batch.size"), client_limit(client, "message.max.bytes"));
    publisher->limits = (struct flight_limits){
        .records = client_limit(client, "batch.num.messages"),
        .bytes = batch_bytes - MIN(batch_bytes, BATCH_FRAMING),
        .one_topic = publisher->limits.one_topic,
    };
    publisher->client = publisher->routes.client = client;
    return true;
}

static void report_late(struct publisher *publisher, struct flight *flight)
{
    struct late_report *report = array_push(publisher->reports, publisher->report_count);
    report->ticket = flight->ticket;
    report->delivered = !flight->unreported && !flight->error;
    LL_DELETE(publisher->late, flight);
    flight_free(flight);
}

void publisher_restart(struct publisher *publisher)
{
    if (!publisher->client)
        return;
    char reason[512];
    if (rd_kafka_fatal_error(publisher->client->handle, reason, sizeof reason))
        log_warn("replacing the Kafka producer after a fatal error: %s", reason);
    rd_kafka_purge(publisher->client->handle,
                   RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT | RD_KAFKA_PURGE_F_NON_BLOCKING);
    /* No report is served from here on, so the flights can go. */
    while (publisher->late)
        report_late(publisher, publisher->late);
    routes_clear(&publisher->routes);
    client_free(take(publisher->client));
    publisher->has_fenced = publisher->spoilt = false;
}

struct publisher *publisher_new(const struct kafka_config *kafka, const char *transactional_id,
                                usec_t longest_transaction)
{
    struct publisher *publisher = allocate(struct publisher, 1);
    *publisher = (struct publisher){ .kafka = kafka, .longest_transaction = longest_transaction };
    publisher->transactional_id = transactional_id ? must(strdup(transactional_id)) : NULL;
    return publisher;
}

void publisher_free(struct publisher *publisher)
{
    if (!publisher)
        return;
    publisher_restart(publisher);
    free(publisher->reports);
    free(publisher->transactional_id);
    free(publisher);
}

static bool is_worn_out(struct publisher *publisher)
{
    char unused[1];
    return rd_kafka_fatal_error(publisher->client->handle, unused, sizeof unused) ||
           (!publisher->late && routes_topic_count(&publisher->routes) > MAX_TOPICS_PER_PRODUCER);
}

bool publisher_ready(struct publisher *publisher, usec_t deadline, struct error *err)
{
    if (publisher->client && is_worn_out(publisher))
        publisher_restart(publisher);
    return (publisher->client || open_producer(publisher, err)) &&
           request_answer(publisher->client, routes_topic_count(&publisher->routes) > 0, deadline, err);
}

bool publisher_late_report(struct publisher *publisher, struct late_report *report)
{
    struct flight *flight;
    struct flight *next;
    if (publisher->late)
        while (rd_kafka_poll(publisher->client->handle, 0) > 0)
            continue;
    LL_FOREACH_SAFE(publisher->late, flight, next)
        if (!flight->unreported)
            report_late(publisher, flight);
    if (publisher->report_count == 0)
        return false;
    *report = publisher->reports[--publisher->report_count];
    return true;
}

static rd_kafka_resp_err_t produce(rd_kafka_t *handle, struct flight *flight, const struct record *record)
{
    rd_kafka_headers_t *headers = rd_kafka_headers_new(record->header_count);
    array_foreach(header, record->headers, record->header_count)
        rd_kafka_header_add(headers, header->name.data, (ssize_t)header->name.size, header->value.data,
                            (ssize_t)header->value.size);

    /* Copied, so that a flight can outlive its batch. */
    rd_kafka_resp_err_t code = rd_kafka_producev(
        handle, RD_KAFKA_V_RKT(flight->partition->topic->handle), RD_KAFKA_V_PARTITION(flight->partition->id),
        RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY), RD_KAFKA_V_KEY(record->key.data, record->key.size),
        RD_KAFKA_V_VALUE((void *)record->payload.data, record->payload.size),
        RD_KAFKA_V_TIMESTAMP(record->timestamp), RD_KAFKA_V_HEADERS(headers), RD_KAFKA_V_OPAQUE(flight),
        RD_KAFKA_V_END);
    if (code)
        rd_kafka_headers_destroy(headers);
    return code;
}

/* If the library turns a record down, the flight leaves with those before it. */
static void load(rd_kafka_t *handle, struct flight *flight)
{
    while (!flight->error && flight->unreported < flight->count) {
        rd_kafka_resp_err_t code = produce(handle, flight, &flight->events[flight->unreported]->record);
        if (!code)
            flight->unreported++;
        else if (flight->unreported > 0)
            flight->count = flight->unreported;
        else
            flight->error = code;
    }
}

/* Partitions are paused while they are loaded, so that librdkafka cannot cut a flight into two batches. */
static void take_off(rd_kafka_t *handle, struct flight *flights)
{
    struct flight *flight;
    scoped(rd_kafka_topic_partition_list_t) paused = rd_kafka_topic_partition_list_new(0);
    LL_FOREACH(flights, flight)
        if (flight->count > 1)
            rd_kafka_topic_partition_list_add(paused, flight->partition->topic->name, flight->partition->id)
                ->opaque = flight;

    rd_kafka_pause_partitions(handle, paused);
    array_foreach(partition, paused->elems, paused->cnt)
        ((struct flight *)partition->opaque)->error = partition->err;
    LL_FOREACH(flights, flight)
        load(handle, flight);
    rd_kafka_resume_partitions(handle, paused);

    /* Each pause and resume leaves a note in the partition's fetch queue, where a producer's would pile up.
     */
    array_foreach(partition, paused->elems, paused->cnt) {
        flight = partition->opaque;
        rd_kafka_consume(flight->partition->topic->handle, flight->partition->id, 0);
    }
}

static void await(rd_kafka_t *handle, struct flight *flights, usec_t deadline)
{
    struct flight *flight;
    /* Flushing wakes the library's threads, and overrides linger.ms. */
    LL_FOREACH(flights, flight)
        while (flight->unreported && clock_now() < deadline)
            rd_kafka_flush(handle, clock_ms_until(deadline));
}

/* When a topic may not join the transaction, librdkafka drops all that is queued, and says why only if asked.
 */
static void blame_topic(struct publisher *publisher, struct flight *flights)
{
    struct flight *flight;
    bool dropped = false;
    bool one_topic = true;
    LL_FOREACH(flights, flight) {
        dropped |= kafka_is_collateral(flight->error);
        one_topic &= flight->partition->topic == flights->partition->topic;
    }
    if (!dropped || !publisher->transactional_id)
        return;
    scoped(rd_kafka_error_t) cause = rd_kafka_begin_transaction(publisher->client->handle);
    if (kafka_fault_of(rd_kafka_error_code(cause)) != FAULT_TOPIC)
        return;
    publisher->limits.one_topic = true;
    LL_FOREACH(flights, flight)
        if (one_topic)
            flight->error = rd_kafka_error_code(cause);
}

static void land(struct publisher *publisher, struct flight *flights, struct batch *batch,
                 struct partition **partitions)
{
    struct flight *flight;
    struct flight *next;
    LL_FOREACH_SAFE(flights, flight, next) {
        publisher->spoilt |= publisher->transactional_id && (flight->unreported || flight->error);
        if (flight->unreported) {
            flight->ticket = ++publisher->last_ticket;
            flight_outlive(flight, batch, partitions);
            LL_PREPEND(publisher->late, flight);
            publisher->client->in_doubt = true;
        } else {
            flight_land(flight, batch, partitions);
            flight_free(flight);
        }
    }
}

void publisher_route(struct publisher *publisher, struct batch *batch, usec_t deadline)
{
    routes_assign(&publisher->routes, batch, deadline);
}

void publisher_deliver(struct publisher *publisher, struct batch *batch, usec_t deadline)
{
    rd_kafka_t *handle = publisher->client->handle;
    struct partition **partitions = routes_assign(&publisher->routes, batch, deadline);
    struct flight *flights;
    while (clock_now() < deadline && !publisher->spoilt &&
           (flights = flights_plan(batch, partitions, publisher->limits))) {
        take_off(handle, flights);
        await(handle, flights, deadline);
        blame_topic(publisher, flights);
        land(publisher, flights, batch, partitions);
    }
    batch_foreach(event, batch)
        if (event->outcome == OUTCOME_PENDING)
            event->outcome = OUTCOME_SKIPPED;
}

static bool takes_records(struct publisher *publisher, const char *topic, usec_t deadline, struct error *err)
{
    scoped_struct(batch) probe = batch_new();
    batch_reserve(probe, 1);
    probe->events->record.topic = slice_of(topic);
    publisher_route(publisher, probe, deadline);
    return event_is_pending(probe->events) ||
           error_set(err, FAULT_TOPIC, "%s", probe->events->reason ?: "Kafka did not answer in time");
}

bool publisher_provide_topic(struct publisher *publisher, const char *name, const struct property *settings,
                             usec_t deadline, struct error *err)
{
    /* Creating comes before any look-up, which could have the broker create the topic with its own settings.
     */
    struct error refusal;
    bool exists =
        routes_trusts(&publisher->routes, name) ||
        request_topic(publisher->client, (struct new_topic){ name, settings, false }, deadline, &refusal);
    usec_t spread_by = MIN(deadline, clock_now() + (exists ? NEW_TOPIC_SPREADS_WITHIN : 0));
    while (!takes_records(publisher, name, deadline, err)) {
        if (!exists)
            return error_wrap(err, "creating topic \"%s\": %s", name, refusal.message);
        if (clock_now() >= spread_by || routes_trusts(&publisher->routes, name))
            return false;
        stop_wait(NULL, -1, 0, clock_now() + 20 * MILLISECOND);
    }
    return true;
}

static bool give_up(struct publisher *publisher, const char *doing, const char *cause, struct error *err)
{
    error_set(err, FAULT_OUTAGE, "%s a Kafka transaction: %s", doing, cause);
    publisher_restart(publisher);
    return false;
}

/* Even an abort is a record in each of the transaction's partitions, and the id is busy until all have it. */
static bool hint_at_stuck_transaction(struct error *err)
{
    return error_hint(err, "nothing is sent until the last transaction has ended, which needs each of its "
                           "partitions; see kafka-topics.sh --describe --under-min-isr-partitions");
}

static bool check(struct publisher *publisher, const char *doing, rd_kafka_error_t *outcome,
                  struct error *err)
{
    scoped(rd_kafka_error_t) error = outcome;
    return !error || give_up(publisher, doing, rd_kafka_error_string(error), err);
}

bool publisher_fence(struct publisher *publisher, const struct patience *patience, struct error *err)
{
    rd_kafka_error_t *error;
    while ((error = rd_kafka_init_transactions(publisher->client->handle, PATIENCE_STEP_MS)) &&
           rd_kafka_error_is_retriable(error) && patience_lasts(patience))
        rd_kafka_error_destroy(error);
    bool timed_out = rd_kafka_error_is_retriable(error);
    publisher->has_fenced = check(publisher, "preparing for", error, err);
    if (timed_out)
        hint_at_stuck_transaction(err);
    return publisher->has_fenced;
}

bool publisher_has_fenced(const struct publisher *publisher)
{
    return publisher->has_fenced;
}

bool publisher_begin(struct publisher *publisher, struct error *err)
{
    publisher->spoilt = false;
    return check(publisher, "beginning", rd_kafka_begin_transaction(publisher->client->handle), err);
}

bool publisher_is_spoilt(const struct publisher *publisher)
{
    return publisher->spoilt;
}

bool publisher_commit(struct publisher *publisher, usec_t deadline, struct error *err)
{
    rd_kafka_t *handle = publisher->client->handle;
    publisher->limits.one_topic = false;
    return check(publisher, "committing", rd_kafka_commit_transaction(handle, clock_ms_until(deadline)), err);
}

bool publisher_abort(struct publisher *publisher, usec_t deadline, struct error *err)
{
    rd_kafka_t *handle = publisher->client->handle;
    if (publisher->late) {
        const struct partition *partition = publisher->late->partition;
        scoped(char) cause = text_format("partition %d of topic \"%s\" did not confirm its records in time",
                                         partition->id, partition->topic->name);
        give_up(publisher, "writing", cause, err);
        return hint_at_stuck_transaction(err);
    }
    return check(publisher, "aborting", rd_kafka_abort_transaction(handle, clock_ms_until(deadline)), err);
}
