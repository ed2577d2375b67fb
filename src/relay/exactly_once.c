#include "relay/exactly_once.h"

#include <inttypes.h>
#include <sys/param.h>
#include <xxhash.h>

#include "base/text.h"
#include "kafka/reader.h"
#include "relay/marker.h"
#include "relay/publish.h"

#define RECOVERY_TIMEOUT (30 * SECOND)

enum {
    FIRST_WINDOW = 16,
    WINDOW_GROWTH = 16,
};

char *exactly_once_id(const struct relay *relay)
{
    const char *origin = relay->source->origin;
    return text_format("outboxd.%s.%016" PRIx64, relay->config->name, XXH3_64bits(origin, strlen(origin)));
}

static struct record marker_record(const struct relay *relay, const char *key, struct slice value)
{
    return (struct record){ .topic = slice_of(relay->config->marker_topic),
                            .key = slice_of(key),
                            .payload = value };
}

static bool write_marker(struct relay *relay, const char *key, struct slice value, usec_t deadline,
                         int64_t *offset, struct error *err)
{
    scoped_struct(batch) batch = batch_new();
    batch_reserve(batch, 1);
    struct event *event = batch->events;
    event->record = marker_record(relay, key, value);
    publisher_deliver(relay->publisher, batch, deadline);
    *offset = event->offset;
    return event->outcome == OUTCOME_DELIVERED ||
           error_set(err, FAULT_OUTAGE, "writing the exactly-once marker: %s",
                     event->reason ?: "the transaction failed or ran out of time");
}

/* A record of ours in the marker topic that says nothing. */
static bool write_barrier(struct relay *relay, usec_t deadline, int64_t *offset, struct error *err)
{
    scoped(char) id = exactly_once_id(relay);
    scoped(char) key = text_format("%s barrier", id);
    return write_marker(relay, key, slice_of(""), deadline, offset, err);
}

static bool keep_owning(void *context)
{
    struct relay *relay = context;
    struct error unimportant;
    return !stop_requested(relay->job.stop) && relay->source->tick(relay->source, &unimportant);
}

/* Keeps the last record with that key before `end`, which is the offset of a committed record. */
static bool read_window(struct reader *reader, const char *key, int64_t end, const struct patience *patience,
                        rd_kafka_message_t **last, struct error *err)
{
    while (patience_lasts(patience)) {
        scoped(rd_kafka_message_t) message = NULL;
        if (!reader_next(reader, PATIENCE_STEP_MS, &message, err))
            return false;
        if (message && message->offset >= end)
            return true;
        if (message && slice_equal((struct slice){ message->key, message->key_len }, slice_of(key))) {
            rd_kafka_message_t_unscope(last);
            *last = take(message);
        }
    }
    return error_set(err, FAULT_OUTAGE, "the exactly-once marker could not be read in time");
}

static bool read_last_marker(struct relay *relay, const char *key, int64_t end,
                             const struct patience *patience, struct error *err)
{
    scoped_struct(reader) reader = reader_new(relay->job.kafka, relay->config->marker_topic, err);
    if (!reader)
        return false;
    scoped(rd_kafka_message_t) last = NULL;
    for (int64_t window = FIRST_WINDOW, start = end; !last && start > 0; window *= WINDOW_GROWTH) {
        start = MAX(end - window, 0);
        if (!reader_seek(reader, 0, start, err) || !read_window(reader, key, end, patience, &last, err))
            return false;
    }
    return !last || marker_read((struct slice){ last->payload, last->len }, &relay->receipts, err);
}

static bool recover(struct relay *relay, struct error *err)
{
    static const struct property compacted[] = {
        { "cleanup.policy", "compact" },
        { "segment.bytes", "16777216" },
        { 0 },
    };
    struct patience patience = { MIN(clock_now() + RECOVERY_TIMEOUT, relay->job.drain_by ?: NEVER),
                                 keep_owning, relay };
    usec_t step = relay->config->claim_timeout / 2;
    scoped(char) key = exactly_once_id(relay);

    int64_t barrier;

    /* Whoever reads up to a record of our own has seen every marker that was committed before we fenced. */
    return publisher_provide_topic(relay->publisher, relay->config->marker_topic, compacted,
                                   clock_now() + step, err) &&
           publisher_fence(relay->publisher, &patience, err) && publisher_begin(relay->publisher, err) &&
           write_barrier(relay, clock_now() + step, &barrier, err) &&
           publisher_commit(relay->publisher, clock_now() + step, err) &&
           read_last_marker(relay, key, barrier, &patience, err);
}

bool exactly_once_recover(struct relay *relay, struct error *err)
{
    if (publisher_has_fenced(relay->publisher) || recover(relay, err))
        return true;
    publisher_restart(relay->publisher);
    return false;
}

/* Takes back what the transaction had done, and keeps what it found out. */
static void undo(struct batch *batch, struct selection offered, enum outcome instead)
{
    batch_foreach(event, batch)
        if (!event->resumed && (event->outcome == OUTCOME_DEAD || event->buried)) {
            event->outcome = OUTCOME_BAD;
            event->buried = false;
        }
    array_foreach(each, offered.events, offered.count) {
        enum outcome outcome = (*each)->outcome;
        if (outcome == OUTCOME_PENDING || outcome == OUTCOME_DELIVERED || outcome == OUTCOME_IN_FLIGHT ||
            outcome == OUTCOME_SKIPPED)
            (*each)->outcome = instead;
    }
}

/* The suspects are held, or the next claim would run out of time in the same way and nothing would commit. */
static void postpone(struct relay *relay, struct batch *batch, struct selection offered)
{
    array_foreach(event, offered.events, offered.count)
        if ((*event)->outcome == OUTCOME_IN_FLIGHT)
            (*event)->outcome = OUTCOME_NO_TOPIC;
    undo(batch, offered, OUTCOME_SKIPPED);
    array_foreach(event, offered.events, offered.count)
        if ((*event)->outcome == OUTCOME_SKIPPED && (*event)->company) {
            (*event)->outcome = OUTCOME_NO_PARTITION;
            (*event)->reason = "Kafka refused a record that was sent with it";
        }
    holds_screen(relay->holds, batch);
}

/*
 * Saves two round trips by sending the marker along with the events, as if all would arrive. True if they
 * did; if not, the transaction is spoilt or a later marker corrects this one.
 */
static bool send_with_marker(struct relay *relay, struct batch *batch, usec_t deadline)
{
    scoped(char) key = exactly_once_id(relay);
    struct batch both = { .arena = batch->arena };
    batch_reserve(&both, batch->count + 1);
    memcpy(both.events, batch->events, batch->count * sizeof(struct event));
    batch_foreach(event, batch)
        event->outcome = OUTCOME_DELIVERED;
    both.events[batch->count].record = marker_record(relay, key, marker_write(&relay->receipts, batch));

    publisher_deliver(relay->publisher, &both, deadline);
    memcpy(batch->events, both.events, batch->count * sizeof(struct event));
    return batch_count(&both, OUTCOME_DELIVERED) == both.count;
}

static bool fill_transaction(struct relay *relay, struct batch *batch, bool wary, struct deadlines deadlines,
                             struct error *err)
{
    bool hopeful = !wary && batch_count(batch, OUTCOME_PENDING) == batch->count;
    if (hopeful && send_with_marker(relay, batch, deadlines.publish))
        return true;
    if (!publish(relay, batch, deadlines.publish, err))
        return false;
    if (publisher_is_spoilt(relay->publisher) || (!hopeful && batch_select(batch, event_is_fresh).count == 0))
        return true;
    scoped(char) key = exactly_once_id(relay);
    int64_t offset;
    return write_marker(relay, key, marker_write(&relay->receipts, batch), deadlines.commit, &offset, err);
}

/* Aborting a transaction that no partition could join costs the producer, so one that may fail starts with a
 * barrier. */
static bool begin(struct relay *relay, struct batch *batch, bool wary, usec_t deadline, struct error *err)
{
    int64_t offset;
    wary &= batch_count(batch, OUTCOME_PENDING) > 0;
    return publisher_begin(relay->publisher, err) && (!wary || write_barrier(relay, deadline, &offset, err));
}

/* One refused record spoils the transaction, so it starts again, each time knowing more about which to leave
 * out. */
bool exactly_once_publish(struct relay *relay, struct batch *batch, struct deadlines deadlines,
                          struct error *err)
{
    struct selection offered = batch_select(batch, event_is_pending);
    usec_t last_start = (clock_now() + deadlines.publish) / 2;
    for (bool wary = holds_next_due(relay->holds) != NEVER;
         begin(relay, batch, wary, deadlines.publish, err) &&
         fill_transaction(relay, batch, wary, deadlines, err);
         wary = true) {
        if (!publisher_is_spoilt(relay->publisher)) {
            if (publisher_commit(relay->publisher, deadlines.commit, err))
                return true;
            break;
        }
        if (!publisher_abort(relay->publisher, deadlines.commit, err))
            break;
        if (clock_now() >= last_start) {
            postpone(relay, batch, offered);
            return true;
        }
        undo(batch, offered, OUTCOME_PENDING);
        holds_screen(relay->holds, batch);
    }
    publisher_restart(relay->publisher);
    postpone(relay, batch, offered);
    return false;
}
