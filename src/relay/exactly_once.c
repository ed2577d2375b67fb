#include "relay/exactly_once.h"

#include <inttypes.h>
#include <sys/param.h>
#include <xxhash.h>

#include "base/text.h"
#include "kafka/latest.h"
#include "relay/marker_topic.h"
#include "relay/position.h"

#define FENCING_TIMEOUT (30 * SECOND)

char *exactly_once_id(const struct outbox_config *config, const struct source *source)
{
    scoped(char) origin = text_format("%s/%s", source->cluster, source->table);
    return text_format("outboxd.%s.%016" PRIx64, config->name, XXH3_64bits(origin, strlen(origin)));
}

static struct record marker_record(const struct relay *relay, struct arena *arena, const char *key_suffix)
{
    scoped(char) id = exactly_once_id(relay->config, relay->source);
    return (struct record){ .topic = slice_of(relay->config->marker_topic),
                            .key = slice_of(arena_format(arena, "%s%s", id, key_suffix)),
                            .payload = slice_of("") };
}

/* A record of ours in the marker topic that says nothing. */
static struct delivery_report send_barrier(struct relay *relay, struct arena *arena, usec_t deadline)
{
    return marker_topic_send(relay, arena, marker_record(relay, arena, " barrier"), deadline);
}

static bool is_on_its_way(const struct relay *relay, struct delivery_report report, struct error *err)
{
    return report.status == REPORT_DELIVERED || report.status == REPORT_IN_FLIGHT ||
           marker_topic_refuse(relay, report, err);
}

/* What the transaction had done counts for nothing, until a marker says otherwise. */
static bool give_up(struct relay *relay)
{
    publisher_restart(relay->publisher);
    tracker_abort(relay->tracker);
    return false;
}

static bool begin(struct relay *relay, struct error *err)
{
    relay->has_marker = false;
    return publisher_begin(relay->publisher, err);
}

bool exactly_once_is_open(const struct relay *relay)
{
    return relay->publisher && publisher_transaction(relay->publisher) >= TRANSACTION_OPEN;
}

/* Aborting a transaction that no partition could join costs the producer, so one that may fail has a barrier.
 */
bool exactly_once_begin(struct relay *relay, usec_t deadline, struct error *err)
{
    if (publisher_transaction(relay->publisher) != TRANSACTION_NONE)
        return true;
    scoped_struct(arena) arena = arena_new();
    return (begin(relay, err) && (!tracker_expects_failure(relay->tracker) ||
                                  is_on_its_way(relay, send_barrier(relay, arena, deadline), err))) ||
           give_up(relay);
}

static bool is_ready_for_marker(const struct relay *relay)
{
    return publisher_transaction(relay->publisher) == TRANSACTION_OPEN && !relay->has_marker &&
           !publisher_is_busy(relay->publisher);
}

/* The marker goes only once every row is acknowledged, so no part of a transaction can claim a row it lacks.
 */
static bool send_marker(struct relay *relay, uint64_t xid, usec_t deadline, struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    struct record record =
        relay->source->position ? position_record(relay, arena) : marker_record(relay, arena, "");
    if (!relay->source->position)
        record.payload = marker_write(arena, tracker_marker(relay->tracker, arena, xid));
    relay->has_marker = true;
    return is_on_its_way(relay, marker_topic_send(relay, arena, record, deadline), err);
}

/* Takes the transaction as far as it will go by the deadline. */
static bool end(struct relay *relay, uint64_t xid, usec_t deadline, bool *has_committed, struct error *err)
{
    enum ending ending = ENDING_UNDER_WAY;
    *has_committed = false;
    if (is_ready_for_marker(relay) && clock_now() >= deadline)
        return true;
    if (is_ready_for_marker(relay) && !send_marker(relay, xid, deadline, err))
        return give_up(relay);
    if (!exactly_once_is_open(relay))
        ending = ENDING_ABORTED; /* with its producer */
    else if (!publisher_is_busy(relay->publisher) && !publisher_end(relay->publisher, deadline, &ending, err))
        return give_up(relay);

    *has_committed = ending == ENDING_COMMITTED;
    if (ending == ENDING_COMMITTED) {
        tracker_commit(relay->tracker, clock_now());
        position_note_stored(relay);
    } else if (ending == ENDING_ABORTED) {
        tracker_abort(relay->tracker);
    }
    return ending != ENDING_UNDER_WAY || publisher_check_age(relay->publisher, err) || give_up(relay);
}

bool exactly_once_commit(struct relay *relay, struct batch *batch, usec_t deadline, bool *has_committed,
                         struct error *err)
{
    struct settlements settlements = tracker_settlements(relay->tracker, ROW_ACKNOWLEDGED);
    *has_committed = false;
    /* Rows that Kafka had before need a marker too, or the last one would go on calling them unsettled. */
    if (publisher_transaction(relay->publisher) == TRANSACTION_NONE) {
        if (settlements.count == 0)
            return true;
        if (!begin(relay, err))
            return give_up(relay);
    }
    uint64_t xid = 0;
    return (!is_ready_for_marker(relay) || settlements.count == 0 || !relay->source->prepare_settle ||
            relay->source->prepare_settle(relay->source, batch, settlements, &xid, err)) &&
           end(relay, xid, deadline, has_committed, err);
}

static usec_t step_deadline(const struct relay *relay)
{
    return clock_now() + relay->config->claim_timeout / 4;
}

bool exactly_once_resume(struct relay *relay, struct error *err)
{
    bool has_committed;
    return end(relay, 0, step_deadline(relay), &has_committed, err);
}

bool exactly_once_commit_marker(struct relay *relay, usec_t deadline, struct error *err)
{
    bool has_committed;
    return publisher_transaction(relay->publisher) != TRANSACTION_NONE ||
           ((begin(relay, err) || give_up(relay)) && end(relay, 0, deadline, &has_committed, err));
}

static bool end_at_once(struct relay *relay, struct error *err)
{
    enum ending ending = ENDING_UNDER_WAY;
    struct patience patience = relay_patience(relay, NEVER);
    while (ending == ENDING_UNDER_WAY)
        if (!publisher_end(relay->publisher, step_deadline(relay), &ending, err) ||
            (ending == ENDING_UNDER_WAY &&
             !(patience.tick(relay) && publisher_check_age(relay->publisher, err))))
            return false;
    return publisher_transaction(relay->publisher) == TRANSACTION_NONE ||
           error_set(err, FAULT_OUTAGE, "a connection to Kafka broke at the end of a transaction");
}

static bool find_retention(struct relay *relay, struct arena *arena, const struct patience *patience,
                           enum retention *retention, struct error *err)
{
    if (!begin(relay, err) || !marker_topic_probe(relay, arena, step_deadline(relay), retention, err))
        return false;
    /* A refusal leaves a gap in the partition's sequence, which would fail the next transaction too. */
    publisher_restart(relay->publisher);
    return publisher_ready(relay->publisher, step_deadline(relay), err) &&
           publisher_fence(relay->publisher, patience, err);
}

static bool fence(struct relay *relay, struct arena *arena, struct error *err)
{
    struct patience patience = relay_patience(relay, clock_now() + FENCING_TIMEOUT);
    enum retention retention;
    return publisher_provide_topic(relay->publisher, marker_topic_of(relay->config), &retention,
                                   clock_now() + relay->config->claim_timeout / 2, err) &&
           publisher_fence(relay->publisher, &patience, err) &&
           (retention != RETENTION_UNKNOWN || find_retention(relay, arena, &patience, &retention, err)) &&
           marker_topic_check(relay, retention, err);
}

/* Whoever reads up to a record of our own has seen every marker that was committed before we fenced. */
static bool commit_barrier(struct relay *relay, struct arena *arena, int64_t *offset, struct error *err)
{
    if (!begin(relay, err))
        return false;
    struct delivery_report barrier =
        send_barrier(relay, arena, clock_now() + relay->config->claim_timeout / 2);
    *offset = barrier.offset;
    return barrier.status == REPORT_DELIVERED ? end_at_once(relay, err)
                                              : marker_topic_refuse(relay, barrier, err);
}

/* Such a row may be pending again, or another may have its id, and then it is a new event. */
bool exactly_once_drop_settled(struct relay *relay, struct arena *arena, struct marker *marker,
                               struct error *err)
{
    struct source *source = relay->source;
    struct slices refs = { arena_array(arena, struct slice, marker->count), 0 };
    bool *exists = arena_array(arena, bool, marker->count);
    array_foreach(row, marker->rows, marker->count)
        refs.items[refs.count++] = row_ref_bytes(&row->ref);
    if (!source->verify(source, refs, exists, err))
        return false;
    marker->count = 0;
    for (size_t i = 0; i < refs.count; i++)
        if (exists[i] || !marker->rows[i].is_settling)
            marker->rows[marker->count++] = marker->rows[i];
    return true;
}

static bool restore_receipts(struct relay *relay, struct arena *arena, int64_t barrier, struct error *err)
{
    struct record wanted = marker_record(relay, arena, "");
    struct patience patience = relay_patience(relay, NEVER);
    struct latest last;
    bool has_committed = false;
    struct marker marker = { 0 };
    if (!latest_value(&relay->config->kafka, &wanted, barrier, &patience, arena, &last, err) ||
        (last.value.data && !marker_read(arena, last.value, &marker, err)) ||
        (marker.xid && !relay->source->has_committed(relay->source, marker.xid, &has_committed, err)) ||
        (has_committed && !exactly_once_drop_settled(relay, arena, &marker, err)))
        return false;
    tracker_restore(relay->tracker, marker, true);
    return true;
}

bool exactly_once_recover(struct relay *relay, struct error *err)
{
    if (publisher_transaction(relay->publisher) != TRANSACTION_UNFENCED)
        return true;
    scoped_struct(arena) arena = arena_new();
    int64_t barrier;
    tracker_abort(relay->tracker);
    return (fence(relay, arena, err) && commit_barrier(relay, arena, &barrier, err) &&
            (relay->source->place ? position_restore : restore_receipts)(relay, arena, barrier, err)) ||
           give_up(relay);
}
