#include "kafka/reader.h"

#include "kafka/errors.h"

struct reader *reader_new(const struct kafka_config *kafka, const char *topic, struct error *err)
{
    static const struct property required[] = {
        { "isolation.level", "read_committed" },
        { "auto.offset.reset", "earliest" },
        { "enable.auto.commit", "false" },
        { "enable.partition.eof", "false" },
        { "fetch.wait.max.ms", "20" },
        /* Memory follows these, and not the size of the topic. */
        { "queued.max.messages.kbytes", "2048" },
        { "queued.min.messages", "2000" },
        { 0 },
    };
    struct client *client =
        client_new(kafka, &(struct client_options){ .type = RD_KAFKA_CONSUMER, .required = required }, err);
    if (!client)
        return NULL;
    struct reader *reader = allocate(struct reader, 1);
    *reader = (struct reader){ client, must(rd_kafka_topic_new(client->handle, topic, NULL)), -1 };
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
    return true;
}

bool reader_next(struct reader *reader, int timeout_ms, rd_kafka_message_t **message, struct error *err)
{
    rd_kafka_poll(reader->client->handle, 0);
    scoped(rd_kafka_message_t) next = rd_kafka_consume(reader->topic, reader->partition, timeout_ms);
    if (next && next->err)
        return refuse(reader, next->err, err);
    *message = take(next);
    return true;
}
