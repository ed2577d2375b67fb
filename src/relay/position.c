#include "relay/position.h"

#include <sys/param.h>
#include <xxhash.h>

#include "config/sources.h"
#include "kafka/latest.h"
#include "relay/exactly_once.h"
#include "relay/marker_topic.h"

#define STORE_INTERVAL (250 * MILLISECOND)
#define REFRESH_INTERVAL MINUTE /* puts back one that was deleted */

static struct record record_for(const struct outbox_config *config)
{
    return (struct record){ .topic = slice_of(config->marker_topic), .key = slice_of(config->name) };
}

static bool read_stored(const struct outbox_config *config, int64_t end, const struct patience *patience,
                        struct arena *arena, struct stored_position *stored, struct error *err)
{
    struct record record = record_for(config);
    struct latest latest;
    if (!latest_value(&config->kafka, &record, end, patience, arena, &latest, err))
        return error_wrap(err, "reading the position");
    *stored = (struct stored_position){ latest.value, .is_lost = !latest.value.data && latest.may_have_gone };
    return true;
}

bool position_look_up(const struct outbox_config *config, struct arena *arena, struct stored_position *stored,
                      struct error *err)
{
    struct patience patience = { .deadline = clock_now() + 30 * SECOND };
    *stored = (struct stored_position){ 0 };
    return !source_kind_of(config)->describe_position ||
           read_stored(config, LATEST_OF_ALL, &patience, arena, stored, err);
}

static uint64_t hash_of(struct slice position)
{
    return XXH3_64bits(position.data, position.size) ?: 1;
}

struct record position_record(struct relay *relay, struct arena *arena)
{
    struct marker sent = tracker_marker(relay->tracker, arena, 0);
    struct slices refs = { arena_array(arena, struct slice, sent.count), 0 };
    array_foreach(row, sent.rows, sent.count)
        refs.items[refs.count++] = row_ref_bytes(&row->ref);
    struct record record = record_for(relay->config);
    record.payload = relay->source->position(relay->source, arena, refs);
    relay->position.written = hash_of(record.payload);
    relay->position.written_moves = relay->source->moves;
    relay->position.written_at = clock_now();
    return record;
}

bool position_restore(struct relay *relay, struct arena *arena, int64_t barrier, struct error *err)
{
    struct patience patience = relay_patience(relay, NEVER);
    struct stored_position stored = { 0 };
    relay->position.is_loaded = false;
    if (!read_stored(relay->config, barrier, &patience, arena, &stored, err))
        return false;
    relay->position.has_been_stored |= stored.value.data != NULL;
    stored.is_lost |= !stored.value.data && relay->position.has_been_stored;
    stored.replacement = relay->position.replacement;
    relay->position.stored_moves = relay->source->moves;
    if (!relay->source->place(relay->source, stored, err))
        return false;
    /* If someone else has written it, it may have been set back on purpose. */
    if (relay_is_exactly_once(relay) || hash_of(stored.value) != relay->position.written)
        tracker_restore(relay->tracker, (struct marker){ 0 }, true);
    relay->position.is_loaded = true;
    relay->position.written_at = clock_now();
    return true;
}

bool position_load(struct relay *relay, struct error *err)
{
    if (relay->position.is_loaded)
        return true;
    scoped_struct(arena) arena = arena_new();
    usec_t deadline = clock_now() + relay->config->claim_timeout / 2;
    enum retention retention;
    if (!publisher_provide_topic(relay->publisher, marker_topic_of(relay->config), &retention, deadline,
                                 err) ||
        (retention == RETENTION_UNKNOWN && !marker_topic_probe(relay, arena, deadline, &retention, err)) ||
        !marker_topic_check(relay, retention, err))
        return false;
    struct record record = { .key = slice_of(arena_format(arena, "%s barrier", relay->config->name)),
                             .payload = slice_of("") };
    struct delivery_report barrier = marker_topic_send(relay, arena, record, deadline);
    return barrier.status == REPORT_DELIVERED ? position_restore(relay, arena, barrier.offset, err)
                                              : marker_topic_refuse(relay, barrier, err);
}

void position_note_stored(struct relay *relay)
{
    relay->position.stored_moves = relay->position.written_moves;
    relay->position.has_been_stored = true;
}

bool position_store(struct relay *relay, usec_t deadline, struct error *err)
{
    if (relay_is_exactly_once(relay))
        return exactly_once_commit_marker(relay, deadline, err);
    /* After a long pause the lock may be another relay's, and the position with it. */
    if (clock_now() - relay->owned_at > relay->config->claim_timeout)
        return true;
    scoped_struct(arena) arena = arena_new();
    if (!publisher_provide_topic(relay->publisher, marker_topic_of(relay->config), NULL, deadline, err))
        return error_wrap(err, "writing the position");
    struct delivery_report report = marker_topic_send(relay, arena, position_record(relay, arena), deadline);
    if (report.status != REPORT_DELIVERED)
        return marker_topic_refuse(relay, report, err);
    position_note_stored(relay);
    return true;
}

bool position_keep(struct relay *relay, struct error *err)
{
    if (!relay->position.is_loaded || !publisher_takes_records(relay->publisher))
        return true;
    bool has_moved = relay->source->moves != relay->position.stored_moves;
    usec_t due = relay->position.written_at + (has_moved ? STORE_INTERVAL : REFRESH_INTERVAL);
    if (clock_now() < MAX(due, publisher_throttled_until(relay->publisher))) {
        relay->resume_at = MIN(relay->resume_at, MAX(due, publisher_throttled_until(relay->publisher)));
        return true;
    }
    /* The round and this together could outlast the server's patience. */
    return relay->source->tick(relay->source, err) &&
           position_store(relay, clock_now() + relay->config->claim_timeout / 4, err);
}
