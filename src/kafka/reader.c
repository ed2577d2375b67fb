#include "kafka/reader.h"

#include "kafka/errors.h"
#include "kafka/requests.h"

#define ANSWER_WITHIN (10 * SECOND)
#define LONGEST_FETCH (5 * MINUTE)

enum {
    PROGRESS_BYTES = 32 << 10, /* more than the small talk of ANSWER_WITHIN */
};

void fetching_watch(struct client *client, usec_t usual)
{
    usec_t chosen =
        strtol(settings_value(client->config->properties, "socket.timeout.ms"), NULL, 10) * MILLISECOND;
    size_t lull = client_limit(client, "fetch.wait.max.ms") + client_limit(client, "heartbeat.interval.ms");
    sockets_break_silent(&client->sockets, (chosen ?: usual) + (usec_t)lull * MILLISECOND);
}

struct reader *reader_new(const struct kafka_config *kafka, const char *topic, struct error *err)
{
    static const struct property required[] = {
        { "isolation.level", "read_committed" },
        { "auto.offset.reset", "earliest" },
        { "enable.auto.commit", "false" },
        { "enable.partition.eof", "true" },
        { "allow.auto.create.topics", "false" },
        { "fetch.wait.max.ms", "20" },
        /* Memory follows these, and not the size of the topic. */
        { "max.partition.fetch.bytes", "65536" },
        { "queued.max.messages.kbytes", "64" },
        { "queued.min.messages", "100" },
        FETCHING_PROPERTIES,
        { 0 },
    };
    struct client *client =
        client_new(kafka, &(struct client_options){ .type = RD_KAFKA_CONSUMER, .required = required }, err);
    if (!client)
        return NULL;
    struct reader *reader = allocate(struct reader, 1);
    *reader =
        (struct reader){ client, must(rd_kafka_topic_new(client->handle, topic, NULL)), .partition = -1 };
    return reader;
}

static void stop_reading(struct reader *reader)
{
    if (reader->partition >= 0)
        rd_kafka_consume_stop(reader->topic, reader->partition);
    reader->partition = -1;
}

void reader_free(struct reader *reader)
{
    if (!reader)
        return;
    stop_reading(reader);
    rd_kafka_topic_destroy(reader->topic);
    client_free(reader->client);
    free(reader->ends);
    free(reader);
}

static bool refuse(const struct reader *reader, rd_kafka_resp_err_t code, struct error *err)
{
    return error_set(err, kafka_fault_of(code), "reading topic \"%s\": %s",
                     rd_kafka_topic_name(reader->topic), rd_kafka_err2str(code));
}

bool reader_seek(struct reader *reader, int32_t partition, int64_t offset, struct error *err)
{
    stop_reading(reader);
    if (rd_kafka_consume_start(reader->topic, partition, offset) < 0)
        return refuse(reader, rd_kafka_last_error(), err);
    reader->partition = partition;
    reader->at_end = false;
    reader->position = -1;
    return true;
}

static bool refuse_new_topic(const struct reader *reader, struct error *err)
{
    return error_set(err, FAULT_OUTAGE, "topic \"%s\" was made anew while it was being read",
                     rd_kafka_topic_name(reader->topic));
}

bool reader_next(struct reader *reader, int timeout_ms, rd_kafka_message_t **message, struct error *err)
{
    scoped(rd_kafka_message_t) next = rd_kafka_consume(reader->topic, reader->partition, 0);
    if (!next) {
        rd_kafka_poll(reader->client->handle, 0);
        fetching_watch(reader->client, ANSWER_WITHIN);
        if (reader->has_read) /* only to wake the fetcher */
            request_end(reader->client, rd_kafka_topic_name(reader->topic), reader->partition,
                        clock_now() + timeout_ms * MILLISECOND);
        next = rd_kafka_consume(reader->topic, reader->partition, timeout_ms);
    }
    reader->has_read = next && !next->err;
    reader->at_end = next && next->err == RD_KAFKA_RESP_ERR__PARTITION_EOF;
    if (next && next->err && !reader->at_end)
        return refuse(reader, next->err, err);
    if (next && next->offset < reader->position)
        return refuse_new_topic(reader, err);
    if (next)
        reader->position = next->offset + reader->has_read;
    *message = reader->at_end ? NULL : take(next);
    return true;
}

bool reader_await(struct reader *reader, const struct patience *patience, rd_kafka_message_t **message,
                  struct error *err)
{
    usec_t started = clock_now();
    usec_t deadline = started + ANSWER_WITHIN;
    for (uint64_t received = 0; reader_next(reader, PATIENCE_STEP_MS, message, err);) {
        if (*message || reader->at_end)
            return true;
        uint64_t total = sockets_received(&reader->client->sockets);
        if (total >= received + PROGRESS_BYTES) {
            received = total;
            deadline = clock_now() + ANSWER_WITHIN;
        }
        if (clock_now() >= deadline || clock_now() >= started + LONGEST_FETCH ||
            (patience && !patience_lasts(patience)))
            return client_outage(reader->client, RD_KAFKA_RESP_ERR__TIMED_OUT, err);
    }
    return false;
}

static bool count_partitions(struct reader *reader, struct error *err)
{
    const rd_kafka_metadata_t *metadata;
    rd_kafka_resp_err_t code = rd_kafka_metadata(reader->client->handle, false, reader->topic, &metadata,
                                                 ANSWER_WITHIN / MILLISECOND);
    if (code)
        return client_outage(reader->client, code, err);
    code = metadata->topic_cnt ? metadata->topics->err : RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC;
    reader->partition_count = code ? 0 : metadata->topics->partition_cnt;
    rd_kafka_metadata_destroy(metadata);
    return !code || code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART || refuse(reader, code, err);
}

bool reader_survey(struct reader *reader, struct error *err)
{
    if (!count_partitions(reader, err))
        return false;
    if (reader->partition_count == 0)
        return true;
    scoped(rd_kafka_topic_partition_list_t) starts =
        rd_kafka_topic_partition_list_new(reader->partition_count);
    rd_kafka_topic_partition_list_add_range(starts, rd_kafka_topic_name(reader->topic), 0,
                                            reader->partition_count - 1);
    scoped(rd_kafka_topic_partition_list_t) ends = rd_kafka_topic_partition_list_copy(starts);
    rd_kafka_resp_err_t code = request_bounds(reader->client, starts, ends, clock_now() + ANSWER_WITHIN);
    if (code)
        return refuse(reader, code, err);

    reader->ends = allocate(int64_t, (size_t)reader->partition_count);
    for (int32_t i = 0; i < reader->partition_count; i++) {
        int64_t count = ends->elems[i].offset - starts->elems[i].offset;
        reader->offset_count += count;
        reader->has_deletions |= starts->elems[i].offset > 0;
        reader->ends[i] = count > 0 ? ends->elems[i].offset : 0;
    }
    return true;
}

/* Leaves `message` NULL at the end that the survey found. */
static bool scan_partition(struct reader *reader, rd_kafka_message_t **message, struct error *err)
{
    if (!reader->at_end && !reader_await(reader, NULL, message, err))
        return false;
    /* The last offsets may be a transaction's marker, or aborted: then only the partition's end tells. */
    int64_t end = reader->ends[reader->partition];
    if (reader->at_end && reader->position < end)
        return refuse_new_topic(reader, err);
    reader->at_end |= *message && (*message)->offset + 1 >= end;
    if (*message && (*message)->offset >= end)
        rd_kafka_message_destroy(take(*message));
    return true;
}

bool reader_scan(struct reader *reader, rd_kafka_message_t **message, struct error *err)
{
    *message = NULL;
    for (;;) {
        if (reader->partition >= 0 && !scan_partition(reader, message, err))
            return false;
        int32_t next = reader->partition + 1;
        while (!*message && next < reader->partition_count && reader->ends[next] == 0)
            next++;
        reader->scanned += *message != NULL;
        if (reader->scanned > reader->offset_count)
            return refuse_new_topic(reader, err);
        if (*message || next == reader->partition_count)
            return true;
        bool is_deeper = reader->depth && reader->ends[next] > reader->depth;
        if (!reader_seek(reader, next,
                         is_deeper ? reader->ends[next] - reader->depth : RD_KAFKA_OFFSET_BEGINNING, err))
            return false;
    }
}

struct record message_record(const rd_kafka_message_t *message, struct arena *arena)
{
    struct record record = { .key = { message->key, message->key_len },
                             .payload = { message->payload, message->len },
                             .partition = message->partition };
    rd_kafka_headers_t *headers;
    if (rd_kafka_message_headers(message, &headers))
        return record;
    record.header_count = rd_kafka_header_cnt(headers);
    record.headers = arena_array(arena, struct header, record.header_count);
    array_foreach(header, record.headers, record.header_count) {
        const char *name;
        const void *value;
        size_t size;
        rd_kafka_header_get_all(headers, (size_t)(header - record.headers), &name, &value, &size);
        *header = (struct header){ slice_of(name), { value, size } };
    }
    return record;
}
