/* Reads a topic from an offset in each partition, and fails unless it holds COUNT events numbered from FIRST,
 * each once, in order within its key. Prints "ready" once it has caught up, and at the end what it saw. */
#include <ctype.h>
#include <librdkafka/rdkafka.h>
#include <stdbool.h>
#include <string.h>
#include <sys/param.h>

#include "tool.h"

enum {
    FIRST_OFFSET_ARGUMENT = 6,
    MOST_KEYS = 1 << 16,
    PATIENCE_MS = 60000,
};

struct tally {
    long first, count, seen;
    int64_t *arrived;
    long *next_of_key; /* the lowest number that may still come */
    int64_t first_append, last_append;

    long partitions;
    int64_t *offsets;
    bool *at_end;
};

static rd_kafka_t *open_consumer(const char *brokers)
{
    const char *settings[][2] = {
        { "bootstrap.servers", brokers },
        { "enable.partition.eof", "true" },
        { "isolation.level", "read_committed" },
        { "socket.nagle.disable", "true" },
        /* The broker answers as soon as it has a record. This only delays the news that there are no more. */
        { "fetch.wait.max.ms", "50" },
        /* A full queue would pause fetching for a second. */
        { "queued.min.messages", "10000000" },
        { "queued.max.messages.kbytes", "1000000" },
    };
    char problem[256];
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    for (size_t i = 0; i < sizeof settings / sizeof settings[0]; i++)
        if (rd_kafka_conf_set(conf, settings[i][0], settings[i][1], problem, sizeof problem))
            errx(EXIT_FAILURE, "%s", problem);
    rd_kafka_t *consumer = rd_kafka_new(RD_KAFKA_CONSUMER, conf, problem, sizeof problem);
    if (!consumer)
        errx(EXIT_FAILURE, "%s", problem);
    return consumer;
}

static long leading_number(const unsigned char *bytes, size_t size)
{
    char text[32] = { 0 };
    char *end;
    /* JSON and Avro put a few bytes before it. */
    for (; size > 0 && !isdigit(*bytes); size--)
        bytes++;
    if (bytes)
        memcpy(text, bytes, MIN(size, sizeof text - 1));
    long number = strtol(text, &end, 10);
    if (end == text)
        errx(EXIT_FAILURE, "a key or payload has no number");
    return number;
}

static void count_event(struct tally *tally, const rd_kafka_message_t *message)
{
    long number = leading_number(message->payload, message->len);
    long key = leading_number(message->key, message->key_len);
    long place = number - tally->first;
    if (place < 0 || place >= tally->count || key < 0 || key >= MOST_KEYS)
        errx(EXIT_FAILURE, "event %ld of key %ld was not expected", number, key);
    if (tally->arrived[place])
        errx(EXIT_FAILURE, "event %ld arrived twice", number);
    if (number < tally->next_of_key[key])
        errx(EXIT_FAILURE, "event %ld was overtaken within key %ld", number, key);
    tally->arrived[place] = now();
    tally->next_of_key[key] = number + 1;
    tally->seen++;

    int64_t appended = rd_kafka_message_timestamp(message, NULL);
    tally->first_append = MIN(tally->first_append, appended);
    tally->last_append = MAX(tally->last_append, appended);
    tally->offsets[message->partition] = message->offset + 1;
}

static bool has_caught_up(const struct tally *tally)
{
    return !memchr(tally->at_end, false, (size_t)tally->partitions);
}

static void read_one(struct tally *tally, rd_kafka_queue_t *queue)
{
    rd_kafka_message_t *message = rd_kafka_consume_queue(queue, PATIENCE_MS);
    if (!message)
        errx(EXIT_FAILURE, "only %ld of %ld events arrived", tally->seen, tally->count);
    if (message->err && message->err != RD_KAFKA_RESP_ERR__PARTITION_EOF)
        errx(EXIT_FAILURE, "%s", rd_kafka_message_errstr(message));
    tally->at_end[message->partition] = message->err != RD_KAFKA_RESP_ERR_NO_ERROR;
    if (!message->err)
        count_event(tally, message);
    rd_kafka_message_destroy(message);
}

int main(int argc, char **argv)
{
    if (argc <= FIRST_OFFSET_ARGUMENT)
        errx(EXIT_USAGE, "usage: consume BROKERS TOPIC FIRST COUNT PRINT_ARRIVALS OFFSET...");
    struct tally tally = {
        .first = number_argument(argv[3]),
        .count = number_argument(argv[4]),
        .next_of_key = zeroed(MOST_KEYS, sizeof(long)),
        .first_append = INT64_MAX,
        .partitions = argc - FIRST_OFFSET_ARGUMENT,
    };
    tally.arrived = zeroed(tally.count, sizeof(int64_t));
    tally.offsets = zeroed(tally.partitions, sizeof(int64_t));
    tally.at_end = zeroed(tally.partitions, sizeof(bool));

    rd_kafka_t *consumer = open_consumer(argv[1]);
    rd_kafka_topic_t *topic = rd_kafka_topic_new(consumer, argv[2], NULL);
    rd_kafka_queue_t *queue = rd_kafka_queue_new(consumer);
    /* Or the library would look for the topic's leaders only at its next tick, a second later. */
    const struct rd_kafka_metadata *metadata;
    if (rd_kafka_metadata(consumer, false, topic, &metadata, PATIENCE_MS))
        errx(EXIT_FAILURE, "the broker does not answer");
    rd_kafka_metadata_destroy(metadata);
    for (int partition = 0; partition < tally.partitions; partition++) {
        tally.offsets[partition] = number_argument(argv[FIRST_OFFSET_ARGUMENT + partition]);
        if (rd_kafka_consume_start_queue(topic, partition, tally.offsets[partition], queue) != 0)
            errx(EXIT_FAILURE, "%s", rd_kafka_err2str(rd_kafka_last_error()));
    }

    while (!has_caught_up(&tally))
        read_one(&tally, queue);
    puts("ready");
    fflush(stdout);
    while (tally.seen < tally.count || !has_caught_up(&tally))
        read_one(&tally, queue);

    printf("{\"first_append\":%ld,\"last_append\":%ld,\"offsets\":", tally.first_append, tally.last_append);
    print_numbers(tally.offsets, tally.partitions);
    printf(",\"arrived\":");
    print_numbers(tally.arrived, number_argument(argv[5]) ? tally.count : 0);
    puts("}");
    return EXIT_SUCCESS;
}
