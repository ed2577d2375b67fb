#include "kafka/latest.h"

#include <sys/param.h>

#include "kafka/reader.h"

enum {
    FIRST_WINDOW = 16,
    WINDOW_GROWTH = 16,
};

static bool read_window(struct reader *reader, struct slice key, int64_t end, const struct patience *patience,
                        rd_kafka_message_t **last, struct error *err)
{
    /* The partition seems to end early while another relay has a transaction open in it. */
    for (usec_t moved_at = clock_now(); clock_now() - moved_at < 30 * SECOND && patience_lasts(patience);) {
        scoped(rd_kafka_message_t) message = NULL;
        if (!(reader->at_end ? reader_next(reader, PATIENCE_STEP_MS, &message, err)
                             : reader_await(reader, patience, &message, err)))
            return false;
        if (message ? message->offset >= end : end == LATEST_OF_ALL)
            return true;
        moved_at = message ? clock_now() : moved_at;
        if (message && slice_equal((struct slice){ message->key, message->key_len }, key)) {
            rd_kafka_message_t_unscope(last);
            *last = take(message);
        }
    }
    return error_set(err, FAULT_OUTAGE, "topic \"%s\" could not be read in time",
                     rd_kafka_topic_name(reader->topic));
}

bool latest_value(const struct kafka_config *kafka, const struct record *record, int64_t end,
                  const struct patience *patience, struct arena *arena, struct latest *latest,
                  struct error *err)
{
    scoped_struct(reader) reader = reader_new(kafka, record->topic.data, err);
    if (!reader)
        return false;
    if (!reader_survey(reader, err))
        return false;
    int64_t from = end < LATEST_OF_ALL ? end : reader->partition_count > 0 ? reader->ends[0] : 0;
    scoped(rd_kafka_message_t) last = NULL;
    for (int64_t window = FIRST_WINDOW, start = from; !last && start > 0; window *= WINDOW_GROWTH) {
        start = MAX(from - window, 0);
        if (!reader_seek(reader, 0, start, err) ||
            !read_window(reader, record->key, end, patience, &last, err))
            return false;
    }
    *latest = last ? (struct latest){ .value = arena_copy(arena, (struct slice){ last->payload, last->len }) }
                   : (struct latest){ .may_have_gone = reader->has_deletions };
    return true;
}
