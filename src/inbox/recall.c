#include "inbox/recall.h"

#include <inttypes.h>
#include <sys/param.h>

#include "kafka/offsets.h"
#include "observe/log.h"

enum {
    FIRST_DEPTH = 2000,
    DEPTH_GROWTH = 4,
    CHUNK_RECORDS = 500,
    CHUNK_BYTES = 1 << 20,
};

static void release_message(void *message)
{
    rd_kafka_message_destroy(message);
}

static bool recall_chunk(struct inbox *inbox, struct reader *reader, int64_t end, bool *is_last,
                         struct error *err)
{
    struct patience patience = inbox_patience(inbox);
    scoped_struct(arena) arena = arena_new();
    struct message *messages = arena_array(arena, struct message, CHUNK_RECORDS);
    size_t count = 0;
    for (size_t bytes = 0; !*is_last && count < CHUNK_RECORDS && bytes < CHUNK_BYTES;) {
        rd_kafka_message_t *read = NULL;
        if (!reader_await(reader, &patience, &read, err))
            return false;
        *is_last = !read || read->offset + 1 >= end;
        if (read)
            arena_adopt(arena, read, release_message);
        if (read && read->offset < end) {
            messages[count] = message_of(arena, read);
            bytes += record_size(&messages[count++].record);
        }
    }
    return handler_recall(inbox->handler, messages, count, err);
}

/* Another member may have yet to handle what follows the group's offset, so that explains no claim. */
static int64_t place_of(const struct inbox *inbox, const rd_kafka_topic_partition_list_t *offsets,
                        const char *topic, int32_t partition)
{
    const struct intake *intake = consumer_intake(inbox->consumer, topic, partition);
    if (intake && intake->has_started)
        return intake_first_undone(intake);
    const rd_kafka_topic_partition_t *committed =
        rd_kafka_topic_partition_list_find(offsets, topic, partition);
    return committed ? committed->offset : 0;
}

static bool recall_topic(struct inbox *inbox, const rd_kafka_topic_partition_list_t *offsets,
                         const char *topic, int64_t depth, bool *has_more, struct error *err)
{
    scoped_struct(reader) reader = reader_new(&inbox->config->kafka, topic, err);
    if (!reader || !reader_survey(reader, err))
        return false;
    for (int32_t partition = 0; partition < reader->partition_count; partition++) {
        int64_t place = place_of(inbox, offsets, topic, partition);
        int64_t end = place - inbox->recalled;
        bool is_last = end <= 0;
        *has_more |= place > depth;
        if (!is_last && !reader_seek(reader, partition, MAX(place - depth, 0), err))
            return false;
        while (!is_last)
            if (!recall_chunk(inbox, reader, end, &is_last, err))
                return false;
    }
    return true;
}

bool recall_more(struct inbox *inbox, struct error *err)
{
    int64_t depth = MAX(inbox->recalled * DEPTH_GROWTH, FIRST_DEPTH);
    log_info("a claim from before the upgrade has the id of a new record; reading up to %" PRId64
             " records back to see whether that is a repeat",
             depth);
    scoped(rd_kafka_topic_partition_list_t) offsets =
        offsets_of_group(inbox->consumer, inbox->config->topics, err);
    if (!offsets)
        return false;
    bool has_more = false;
    array_foreach(topic, inbox->config->topics.items, inbox->config->topics.count)
        if (!recall_topic(inbox, offsets, *topic, depth, &has_more, err))
            return false;
    inbox->recalled = depth;
    inbox->has_recalled_all = !has_more;
    return true;
}
