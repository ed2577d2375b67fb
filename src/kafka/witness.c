#include "kafka/witness.h"

#include <sys/param.h>
#include <xxhash.h>

#include "kafka/requests.h"

#define ANSWER_WITHIN (2 * SECOND)

enum {
    FIRST_WINDOW = 2, /* a record and its transaction's marker */
    WINDOW_GROWTH = 16,
};

struct witness witness_of(const rd_kafka_message_t *message)
{
    uint64_t hash =
        XXH3_64bits_withSeed(message->payload, message->len, XXH3_64bits(message->key, message->key_len));
    return (struct witness){ message->offset, rd_kafka_message_timestamp(message, NULL), (int64_t)hash };
}

static bool read_next(struct reader *reader, const struct patience *patience, struct witness *witness,
                      struct error *err)
{
    scoped(rd_kafka_message_t) message = NULL;
    if (!reader_await(reader, patience, &message, err))
        return false;
    *witness = message ? witness_of(message) : NO_WITNESS;
    return true;
}

bool witness_find(struct reader *reader, int32_t partition, int64_t before, const struct patience *patience,
                  struct witness *witness, struct error *err)
{
    *witness = NO_WITNESS;
    for (int64_t window = FIRST_WINDOW, start = before; witness->offset < 0 && start > 0;
         window *= WINDOW_GROWTH) {
        start = MAX(before - window, 0);
        if (!reader_seek(reader, partition, start, err))
            return false;
        for (struct witness next; witness->offset + 1 < before; *witness = next) {
            if (!read_next(reader, patience, &next, err))
                return false;
            if (next.offset < 0 || next.offset >= before)
                break;
        }
    }
    return true;
}

/* Compaction may have taken the witness. If so, what went before it is no younger than it was. */
static bool judge_gap(struct reader *reader, int32_t partition, struct witness witness,
                      const struct patience *patience, enum sameness *sameness, struct error *err)
{
    struct witness oldest;
    if (!reader_seek(reader, partition, RD_KAFKA_OFFSET_BEGINNING, err) ||
        !read_next(reader, patience, &oldest, err))
        return false;
    *sameness = PARTITION_UNCLEAR;
    if (oldest.offset > witness.offset)
        return true;
    scoped_struct(arena) arena = arena_new();
    struct properties settings;
    if (!request_settings(reader->client, RD_KAFKA_RESOURCE_TOPIC, rd_kafka_topic_name(reader->topic), arena,
                          &settings, clock_now() + ANSWER_WITHIN, err))
        return err->kind == FAULT_TOPIC;
    if (!strstr(settings_value(settings, "cleanup.policy"), "compact"))
        *sameness = PARTITION_OTHER;
    else if (oldest.timestamp <= witness.timestamp)
        *sameness = PARTITION_SAME;
    return true;
}

bool witness_judge(struct reader *reader, int32_t partition, struct witness witness,
                   const struct patience *patience, enum sameness *sameness, struct error *err)
{
    struct witness found;
    if (!reader_seek(reader, partition, witness.offset, err) || !read_next(reader, patience, &found, err))
        return false;
    if (found.offset > witness.offset)
        return judge_gap(reader, partition, witness, patience, sameness, err);
    /* Compaction can take a partition's last record too, and a new leader can end short of it for a moment.
     */
    if (found.offset < 0 && reader->position >= witness.offset)
        *sameness = PARTITION_UNCLEAR;
    else if (found.offset == witness.offset && found.timestamp == witness.timestamp &&
             found.hash == witness.hash)
        *sameness = PARTITION_SAME;
    else
        *sameness = PARTITION_OTHER;
    return true;
}
