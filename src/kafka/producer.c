#include "kafka/producer.h"

#include <inttypes.h>
#include <sys/param.h>
#include <uthash.h>
#include <utlist.h>

#include "base/text.h"
#include "kafka/requests.h"
#include "observe/log.h"

DEFINE_SCOPED(rd_kafka_error_t, rd_kafka_error_destroy)

enum {
    /* The request's and the record batch's own headers. */
    BATCH_FRAMING = 512,
};

struct topic_handle {
    rd_kafka_topic_t *handle;
    UT_hash_handle hh;
};

struct producer {
    struct client *client;
    struct topic_handle *topics;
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
        rd_kafka_yield(handle); /* or rd_kafka_flush() would go on to wait for the other flights */
}

struct producer *producer_new(const struct kafka_config *kafka, struct producer_options options,
                              struct flight_limits *limits, struct error *err)
{
    scoped(char) request_ms = text_format("%" PRId64, options.request_timeout / MILLISECOND);
    /* librdkafka wants a transaction to outlast a request. */
    scoped(char) transaction_ms = text_format(
        "%" PRId64, MIN(options.longest_transaction + options.request_timeout, 15 * MINUTE) / MILLISECOND);
    const struct property defaults[] = {
        { "socket.timeout.ms", request_ms },
        { "transaction.timeout.ms", transaction_ms },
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
        { "socket.max.fails", "1" },   /* a request that timed out shows as a closed connection */
        { options.transactional_id ? "transactional.id" : NULL, options.transactional_id },
        { 0 },
    };
    struct client *client =
        client_new(kafka, &(struct client_options){ RD_KAFKA_PRODUCER, defaults, required, on_report }, err);
    if (!client)
        return NULL;

    size_t bytes = MIN(client_limit(client, "batch.size"), client_limit(client, "message.max.bytes"));
    *limits = (struct flight_limits){ client_limit(client, "batch.num.messages"),
                                      bytes - MIN(bytes, BATCH_FRAMING) };
    struct producer *producer = allocate(struct producer, 1);
    producer->client = client;
    return producer;
}

void producer_free(struct producer *producer, bool is_last)
{
    if (!producer)
        return;
    rd_kafka_purge(producer->client->handle,
                   RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT | RD_KAFKA_PURGE_F_NON_BLOCKING);
    struct topic_handle *topic = producer->topics;
    HASH_CLEAR(hh, producer->topics);
    for (struct topic_handle *next; topic; topic = next) {
        next = topic->hh.next;
        rd_kafka_topic_destroy(topic->handle);
        free(topic);
    }
    (is_last ? client_free : client_abandon)(producer->client);
    free(producer);
}

bool producer_is_broken(struct producer *producer)
{
    char reason[512];
    bool is_broken = rd_kafka_fatal_error(producer->client->handle, reason, sizeof reason);
    if (is_broken)
        log_warn("replacing the Kafka producer after a fatal error: %s", reason);
    return is_broken;
}

bool producer_answers(struct producer *producer, usec_t deadline, struct error *err)
{
    return request_answer(producer->client, producer->topics != NULL, deadline, err);
}

void producer_doubt(struct producer *producer)
{
    producer->client->in_doubt = true;
}

static rd_kafka_topic_t *handle_of(struct producer *producer, const char *name)
{
    struct topic_handle *topic;
    HASH_FIND_STR(producer->topics, name, topic);
    if (!topic) {
        topic = allocate(struct topic_handle, 1);
        topic->handle = must(rd_kafka_topic_new(producer->client->handle, name, NULL));
        HASH_ADD_KEYPTR(hh, producer->topics, rd_kafka_topic_name(topic->handle), strlen(name), topic);
    }
    return topic->handle;
}

/* Asks only when a replica is out of sync. 0 if the cluster will not say: the leader then has to. */
static int replicas_needed(struct client *client, const rd_kafka_metadata_topic_t *topic, struct arena *arena,
                           usec_t deadline)
{
    bool all_in_sync = true;
    array_foreach(partition, topic->partitions, topic->partition_cnt)
        all_in_sync &= partition->isr_cnt >= partition->replica_cnt;
    if (all_in_sync)
        return 0;
    struct properties settings = { 0 };
    struct error unimportant;
    request_settings(client, RD_KAFKA_RESOURCE_TOPIC, topic->topic, arena, &settings,
                     MAX(deadline, clock_now() + SECOND), &unimportant);
    return (int)strtol(settings_value(settings, "min.insync.replicas"), NULL, 10);
}

bool producer_look_up(struct producer *producer, const char *topic, struct arena *arena,
                      struct topic_info *info, usec_t deadline)
{
    const rd_kafka_metadata_t *metadata;
    if (rd_kafka_metadata(producer->client->handle, false, handle_of(producer, topic), &metadata,
                          clock_ms_until(deadline)))
        return false;
    static const rd_kafka_metadata_topic_t unknown = { .err = RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC };
    const rd_kafka_metadata_topic_t *told = metadata->topic_cnt ? metadata->topics : &unknown;
    size_t count = (size_t)told->partition_cnt;
    *info = (struct topic_info){ told->err
                                     ?: count ? 0
                                              : RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE,
                                 arena_array(arena, struct partition_info, count), count };
    int needed = replicas_needed(producer->client, told, arena, deadline);
    array_foreach(partition, told->partitions, count)
        if ((size_t)partition->id < count)
            info->partitions[partition->id] =
                (struct partition_info){ partition->leader >= 0,
                                         partition->isr_cnt < MIN(needed, partition->replica_cnt) };
    rd_kafka_metadata_destroy(metadata);
    return true;
}

bool producer_provide_topic(struct producer *producer, struct own_topic topic, enum retention *retention,
                            usec_t deadline, struct error *err)
{
    return own_topic_provide(producer->client, topic, retention, deadline, err);
}

static rd_kafka_resp_err_t produce(rd_kafka_t *handle, rd_kafka_topic_t *topic, struct flight *flight,
                                   const struct record *record)
{
    rd_kafka_headers_t *headers = rd_kafka_headers_new(record->header_count);
    array_foreach(header, record->headers, record->header_count)
        rd_kafka_header_add(headers, header->name.data, (ssize_t)header->name.size, header->value.data,
                            (ssize_t)header->value.size);

    rd_kafka_resp_err_t code = rd_kafka_producev(
        handle, RD_KAFKA_V_RKT(topic), RD_KAFKA_V_PARTITION(flight->partition),
        RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY), RD_KAFKA_V_KEY(record->key.data, record->key.size),
        RD_KAFKA_V_VALUE((void *)record->payload.data, record->payload.size),
        RD_KAFKA_V_TIMESTAMP(record->timestamp), RD_KAFKA_V_HEADERS(headers), RD_KAFKA_V_OPAQUE(flight),
        RD_KAFKA_V_END);
    if (code)
        rd_kafka_headers_destroy(headers);
    return code;
}

/* If the library turns a record down, the flight leaves with those before it, or else with that one alone. */
static void load(struct producer *producer, struct flight *flight)
{
    rd_kafka_topic_t *topic = handle_of(producer, flight->topic);
    while (!flight->error && flight->unreported < flight->count) {
        rd_kafka_resp_err_t code =
            produce(producer->client->handle, topic, flight, flight->records[flight->unreported]->record);
        if (!code) {
            flight->unreported++;
        } else {
            flight->count = MAX(flight->unreported, 1);
            flight->error = flight->unreported ? 0 : code;
        }
    }
}

/* Partitions are paused while they are loaded, so that librdkafka cannot cut a flight into two batches. */
void producer_send(struct producer *producer, struct flight *flights)
{
    rd_kafka_t *handle = producer->client->handle;
    struct flight *flight;
    scoped(rd_kafka_topic_partition_list_t) paused = rd_kafka_topic_partition_list_new(0);
    LL_FOREACH(flights, flight)
        if (flight->count > 1)
            rd_kafka_topic_partition_list_add(paused, flight->topic, flight->partition)->opaque = flight;

    rd_kafka_pause_partitions(handle, paused);
    array_foreach(partition, paused->elems, paused->cnt)
        ((struct flight *)partition->opaque)->error = partition->err;
    LL_FOREACH(flights, flight)
        load(producer, flight);
    rd_kafka_resume_partitions(handle, paused);

    /* Each pause and resume leaves a note in the partition's fetch queue, where they would pile up. */
    array_foreach(partition, paused->elems, paused->cnt)
        rd_kafka_consume(handle_of(producer, partition->topic), partition->partition, 0);
}

struct producer_news producer_poll(struct producer *producer, usec_t deadline)
{
    struct client *client = producer->client;
    /* Flushing wakes the library's threads, and overrides linger.ms. */
    if (clock_now() < deadline)
        rd_kafka_flush(client->handle, clock_ms_until(deadline));
    else
        while (rd_kafka_poll(client->handle, 0) > 0)
            continue;
    struct producer_news news = { client->throttle, sockets_closings(&client->sockets) };
    client->throttle = 0;
    return news;
}

void producer_watch_connections(struct producer *producer)
{
    sockets_watch(&producer->client->sockets);
}

rd_kafka_resp_err_t producer_transact(struct producer *producer, enum transaction_step step, usec_t deadline,
                                      struct error *err)
{
    rd_kafka_t *handle = producer->client->handle;
    int timeout = MAX(clock_ms_until(deadline), 1);
    scoped(rd_kafka_error_t) error = step == TRANSACTION_FENCE   ? rd_kafka_init_transactions(handle, timeout)
                                     : step == TRANSACTION_BEGIN ? rd_kafka_begin_transaction(handle)
                                     : step == TRANSACTION_COMMIT
                                         ? rd_kafka_commit_transaction(handle, timeout)
                                         : rd_kafka_abort_transaction(handle, timeout);
    if (!error)
        return RD_KAFKA_RESP_ERR_NO_ERROR;
    error_set(err, FAULT_OUTAGE, "%s", rd_kafka_error_string(error));
    return rd_kafka_error_is_retriable(error) ? RD_KAFKA_RESP_ERR__TIMED_OUT : rd_kafka_error_code(error);
}
