#include "relay/tracker.h"

#include <assert.h>
#include <sys/param.h>
#include <xxhash.h>

#include "base/text.h"
#include "deadletter/quota.h"

#define SKIPPED "skipped by an operator"

enum {
    /* It must fit the varchar(255) that many tables keep errors in. */
    ERROR_CAPACITY = 256,
    /* A row that is not where it was may have moved, and has this many sweeps to come in a claim. */
    MAX_MISSES = 120,
};

struct tracker {
    const struct outbox_config *config;
    struct holds *holds;
    struct receipts receipts;
    struct quota quota;
    bool has_aborted; /* since the last plan */
    uint64_t wave;

    /* Of the claim in hand. */
    struct batch *batch;
    struct claimed_row *rows;
    size_t count;
    struct claimed_rows in_wave; /* these three have room for every row, and are used again and again */
    struct outgoing *outgoing;
    struct event **events;
    bool follows_abort; /* so it sends only rows that have not failed, and they get through */
    bool has_trials;
    bool leaves_out_rows;
    bool has_moved;
    size_t letter_bytes; /* that its letters under way hold in memory */
};

#define rows_foreach(row, tracker) array_foreach(row, (tracker)->rows, (tracker)->count)

static bool is_transactional(const struct tracker *tracker)
{
    return tracker->config->delivery == DELIVERY_EXACTLY_ONCE;
}

struct tracker *tracker_new(const struct outbox_config *config, unsigned seed)
{
    struct tracker *tracker = allocate(struct tracker, 1);
    *tracker = (struct tracker){ .config = config,
                                 .holds = holds_new(config, seed),
                                 .quota.per_minute = config->dead_letter.max_per_minute };
    /* Only a marker can tell whether a commit that got no answer took place. */
    tracker->receipts.are_unsettled = is_transactional(tracker);
    return tracker;
}

void tracker_free(struct tracker *tracker)
{
    if (!tracker)
        return;
    receipts_foreach(receipt, &tracker->receipts)
        receipts_remove(&tracker->receipts, receipt);
    holds_free(tracker->holds);
    free(tracker);
}

struct holds *tracker_holds(struct tracker *tracker)
{
    return tracker->holds;
}

bool tracker_awaits_kafka(const struct tracker *tracker)
{
    receipts_foreach(receipt, &tracker->receipts)
        if (receipt->progress.state == ROW_IN_FLIGHT)
            return true;
    return false;
}

bool tracker_is_idle(const struct tracker *tracker)
{
    return receipts_count(&tracker->receipts) == 0 && holds_next_due(tracker->holds) == NEVER;
}

/* The changes of state. */

static void fail(struct progress *progress, const char *reason, const char *error)
{
    free(progress->reason);
    free(progress->error);
    progress->state = ROW_FAILED;
    progress->attempts++;
    progress->max_flight_records = 0;
    progress->reason = must(strdup(reason));
    progress->error = allocate(char, ERROR_CAPACITY);
    text_copy(progress->error, ERROR_CAPACITY, error);
}

static void commit(struct tracker *tracker, struct progress *progress, usec_t now)
{
    if (progress->letter)
        letter_writer_commit(progress->letter);
    if (progress->state != ROW_ACKNOWLEDGED)
        return;
    progress->state = ROW_CONFIRMED;
    progress->is_uncounted = true;
    if (progress->is_dead) {
        letter_writer_free(take(progress->letter));
        quota_spend(&tracker->quota, 1, now);
    }
}

static void roll_back(struct progress *progress)
{
    if (progress->letter)
        letter_writer_roll_back(progress->letter);
    if (progress->state == ROW_IN_FLIGHT || progress->state == ROW_ACKNOWLEDGED) {
        progress->state = progress->letter ? ROW_FAILED : ROW_READY;
        progress->is_dead = false;
    }
}

static enum wait take_letter_report(struct progress *progress, const struct delivery_report *report)
{
    enum letter_progress letter = letter_writer_report(progress->letter, report);
    progress->is_dead = letter == LETTER_WRITTEN;
    progress->state = progress->is_dead ? ROW_ACKNOWLEDGED : ROW_FAILED;
    if (letter == LETTER_ABANDONED)
        letter_writer_free(take(progress->letter));
    return letter == LETTER_ABANDONED ? WAIT_RETRY : WAIT_NONE;
}

static enum wait take_row_report(struct progress *progress, const struct delivery_report *report)
{
    progress->state = report->status == REPORT_DELIVERED ? ROW_ACKNOWLEDGED : ROW_READY;
    if (report->status == REPORT_REFUSED)
        fail(progress, report->reason, report->reason);
    return report->status == REPORT_NO_TOPIC       ? WAIT_TOPIC
           : report->status == REPORT_NO_PARTITION ? WAIT_PARTITION
                                                   : WAIT_NONE;
}

static enum wait take_report(struct tracker *tracker, struct progress *progress,
                             const struct delivery_report *report, usec_t now)
{
    if (report->status == REPORT_IN_FLIGHT) {
        progress->state = ROW_IN_FLIGHT;
        progress->ticket = report->ticket;
        return WAIT_ANSWER;
    }
    if (report->status == REPORT_SUSPECT || report->status == REPORT_DELIVERED)
        progress->max_flight_records = report->max_flight_records;
    enum wait wait = (progress->letter ? take_letter_report : take_row_report)(progress, report);
    if (!is_transactional(tracker))
        commit(tracker, progress, now);
    return wait;
}

/* A claim begins. */

static bool is_in_kafka(const struct progress *progress)
{
    return progress->state >= ROW_ACKNOWLEDGED;
}

/* Receipts that only spare a row another try, or whose row is probably gone, make way for those that count.
 */
static void make_room(struct tracker *tracker)
{
    if (receipts_count(&tracker->receipts) < MAX_RECEIPTS)
        return;
    receipts_foreach(receipt, &tracker->receipts)
        if (receipt->progress.state < ROW_IN_FLIGHT || receipt->misses > 0)
            receipts_remove(&tracker->receipts, receipt);
}

struct claim tracker_plan(struct tracker *tracker, struct arena *arena, usec_t now)
{
    make_room(tracker);
    tracker->follows_abort = tracker->has_aborted;
    tracker->has_aborted = tracker->has_moved = false;
    struct claim claim = holds_plan(tracker->holds, arena, !tracker->follows_abort, now);
    tracker->has_trials = claim.unlocked;
    tracker->leaves_out_rows = claim.topics.count + claim.keys.count + claim.rows.count > 0;
    claim.unlocked |= receipts_count(&tracker->receipts) >= MAX_RECEIPTS;
    return claim;
}

bool tracker_expects_failure(const struct tracker *tracker)
{
    return tracker->has_trials || tracker->follows_abort;
}

/* Links each row to the last before it of its topic and key that Kafka does not have yet. */
static void link_keys(struct tracker *tracker)
{
    size_t size = 2 * tracker->count + 1;
    struct claimed_row **last = arena_array(tracker->batch->arena, struct claimed_row *, size);
    rows_foreach(row, tracker) {
        if (is_in_kafka(&row->progress) || !holds_is_ordered(tracker->holds, row->event))
            continue;
        const struct record *record = &row->event->record;
        uint64_t topic = XXH3_64bits(record->topic.data, record->topic.size);
        size_t at = (XXH3_64bits(record->key.data, record->key.size) ^ topic) % size;
        while (last[at] && !(slice_equal(last[at]->event->record.key, record->key) &&
                             slice_equal(last[at]->event->record.topic, record->topic)))
            at = (at + 1) % size;
        row->ahead = last[at];
        last[at] = row;
    }
}

static void admit_row(struct tracker *tracker, struct claimed_row *row)
{
    struct progress *progress = &row->progress;
    struct hold_match hold = holds_match(tracker->holds, tracker->batch->arena, row->event);
    row->was_tried = progress->state != ROW_READY;
    progress->attempts = MAX(progress->attempts, hold.attempts);
    if (hold.has_failed && progress->state == ROW_READY)
        progress->max_flight_records = 1;
    bool may_fail = progress->max_flight_records || progress->state == ROW_FAILED;
    row->is_deferred =
        hold.is_held || (hold.key_on_trial && row->ahead) || (tracker->follows_abort && may_fail);
}

void tracker_admit(struct tracker *tracker, struct batch *batch)
{
    tracker->batch = batch;
    tracker->count = batch->count;
    tracker->rows = arena_array(batch->arena, struct claimed_row, batch->count);
    tracker->in_wave.items = arena_array(batch->arena, struct claimed_row *, batch->count);
    tracker->outgoing = arena_array(batch->arena, struct outgoing, batch->count);
    tracker->events = arena_array(batch->arena, struct event *, batch->count);

    size_t outstanding = receipts_count(&tracker->receipts);
    rows_foreach(row, tracker) {
        *row = (struct claimed_row){ &batch->events[row - tracker->rows], .partition = -1, .offset = -1 };
        row->had_receipt = receipts_take(&tracker->receipts, row->event, &row->progress);
    }
    link_keys(tracker);
    rows_foreach(row, tracker) {
        admit_row(tracker, row);
        row->is_deferred |= !row->had_receipt && outstanding >= MAX_RECEIPTS;
        outstanding += !row->had_receipt && is_transactional(tracker);
    }
}

void tracker_give_up(struct tracker *tracker, const struct event *event)
{
    tracker->rows[event - tracker->batch->events].is_given_up = true;
}

/* Rows take their turns. */

static void set_wait(struct claimed_row *row, enum wait wait, const char *why)
{
    row->wait = wait;
    row->why = why;
    row->was_tried = true;
}

static bool has_turn(const struct claimed_row *row)
{
    return !row->ahead || is_in_kafka(&row->ahead->progress);
}

/* A row fails only in its turn, so that its hold never keeps back a row that comes before it. */
static void take_turn(const struct tracker *tracker, struct claimed_row *row)
{
    struct progress *progress = &row->progress;
    const struct event *event = row->event;
    if (row->wait || is_in_kafka(progress) || !has_turn(row))
        return;
    if (progress->state == ROW_IN_FLIGHT)
        set_wait(row, WAIT_ANSWER, "Kafka has not confirmed it yet");
    if (row->is_deferred)
        return;
    if (row->is_given_up && progress->state == ROW_READY) {
        const char *cause =
            event->reason ? arena_format(tracker->batch->arena, SKIPPED "; %s", event->reason) : SKIPPED;
        fail(progress, cause, cause);
        row->was_tried = row->was_sent = true;
    }
    if (progress->state == ROW_READY && event->flaw == FLAW_OVERSIZE) {
        set_wait(row, WAIT_OVERSIZE, event->reason);
        row->is_stuck = true;
    }
    if (progress->state == ROW_READY && event->flaw == FLAW_NO_SCHEMA)
        set_wait(row, event->has_topics_schema ? WAIT_TOPIC : WAIT_SCHEMA, event->reason);
    if (progress->state == ROW_READY && event->flaw == FLAW_BAD) {
        fail(progress, event->reason, event_full_reason(event));
        row->was_tried = row->was_sent = true;
    }
    if (progress->state == ROW_FAILED && progress->attempts < tracker->config->retry.attempts &&
        !row->is_given_up)
        set_wait(row, WAIT_RETRY, progress->reason);
}

void tracker_withhold_letter(struct tracker *tracker, struct claimed_row *row, const char *obstacle)
{
    set_wait(
        row, WAIT_RETRY,
        arena_format(tracker->batch->arena, "%s; not dead-lettered: %s", row->progress.reason, obstacle));
    row->is_stuck = true;
}

/* A letter outside the claim takes none of its room: its row may be waiting for these to make way. */
static size_t letters_allowed(struct tracker *tracker, usec_t now)
{
    size_t under_way = 0;
    tracker->letter_bytes = 0;
    receipts_foreach(receipt, &tracker->receipts)
        under_way += receipt->progress.letter != NULL;
    rows_foreach(row, tracker)
        if (row->progress.letter) {
            under_way++;
            tracker->letter_bytes += letter_writer_size(row->progress.letter);
        }
    size_t left = quota_left(&tracker->quota, now);
    return left - MIN(left, under_way);
}

struct claimed_rows tracker_letters_due(struct tracker *tracker, usec_t now)
{
    struct claimed_rows due = { tracker->in_wave.items, 0 };
    rows_foreach(row, tracker) {
        take_turn(tracker, row);
        if (row->progress.state == ROW_FAILED && !row->progress.letter && !row->wait && !row->is_deferred &&
            !tracker->follows_abort && has_turn(row))
            due.items[due.count++] = row;
    }
    if (due.count == 0)
        return due;

    size_t allowed = letters_allowed(tracker, now);
    size_t kept = 0;
    array_foreach(row, due.items, due.count)
        if (kept < allowed || (*row)->is_given_up)
            due.items[kept++] = *row;
        else
            tracker_withhold_letter(tracker, *row,
                                    arena_format(tracker->batch->arena, "dead_letter.max_per_minute is %u",
                                                 tracker->quota.per_minute));
    return (struct claimed_rows){ due.items, kept };
}

bool tracker_has_room_for_letter(const struct tracker *tracker)
{
    return tracker->letter_bytes < tracker->config->batch_bytes;
}

void tracker_begin_letter(struct tracker *tracker, struct claimed_row *row, struct slice whole_row,
                          usec_t wall)
{
    const struct event *event = row->event;
    struct letter letter = { .owner = tracker->config->name,
                             .tenant = tracker->config->tenant.label,
                             .row = event->label,
                             .topic = tracker->config->dead_letter.topic,
                             .id = event->print.identity,
                             .record = event->record,
                             .schema = event->schema,
                             .is_whole_row = event->uncomputable,
                             .error = row->progress.error,
                             .attempts = row->progress.attempts,
                             .failed_at = wall,
                             .offset = -1 };
    if (letter.is_whole_row)
        letter.record.payload = whole_row;
    else if (event->unencoded.data)
        letter.record.payload = event->unencoded;
    row->progress.letter = letter_writer_new(&letter);
    tracker->letter_bytes += letter_writer_size(row->progress.letter);
}

/* The publisher keeps the order of what goes to one partition in one wave. */
static bool can_follow(const struct tracker *tracker, const struct claimed_row *row)
{
    const struct claimed_row *ahead = row->ahead;
    return ahead->wave == tracker->wave && !ahead->progress.letter &&
           ahead->event->record.partition == row->event->record.partition;
}

static const struct record *record_to_send(const struct tracker *tracker, const struct claimed_row *row)
{
    if (row->wait || row->is_deferred)
        return NULL;
    if (row->progress.state == ROW_FAILED && row->progress.letter && has_turn(row))
        return letter_writer_next(row->progress.letter);
    if (row->progress.state == ROW_READY && event_is_sound(row->event) && !row->is_given_up &&
        (has_turn(row) || can_follow(tracker, row)))
        return &row->event->record;
    return NULL;
}

struct wave tracker_next_wave(struct tracker *tracker, bool is_preview)
{
    struct wave wave = { tracker->batch->arena, tracker->outgoing, 0 };
    tracker->wave++;
    rows_foreach(row, tracker) {
        take_turn(tracker, row);
        const struct record *record = is_preview || row->event->locked ? record_to_send(tracker, row) : NULL;
        if (!record)
            continue;
        row->wave = tracker->wave;
        tracker->in_wave.items[wave.count] = row;
        wave.items[wave.count++] = (struct outgoing){ record, row->progress.max_flight_records, { 0 } };
    }
    tracker->in_wave.count = wave.count;
    return wave;
}

bool tracker_report(struct tracker *tracker, struct wave wave, usec_t now)
{
    bool is_news = false;
    for (size_t i = 0; i < wave.count; i++) {
        struct claimed_row *row = tracker->in_wave.items[i];
        const struct delivery_report *report = &wave.items[i].report;
        if (report->status == REPORT_NOT_SENT)
            continue;
        is_news = row->was_tried = true;
        bool is_letter = row->progress.letter;
        enum wait wait = take_report(tracker, &row->progress, report, now);
        if (wait == WAIT_RETRY)
            tracker_withhold_letter(tracker, row, report->reason);
        else if (wait)
            set_wait(row, wait, report->reason);
        tracker->has_moved |= !wait;
        row->was_sent |= report->status != REPORT_SUSPECT && (!wait || wait == WAIT_ANSWER);
        if (report->status == REPORT_DELIVERED && !is_letter) {
            assert(has_turn(row));
            row->partition = report->partition;
            row->offset = report->offset;
        }
    }
    return is_news;
}

/* Locks, and settling. */

static struct selection no_events(struct tracker *tracker)
{
    return (struct selection){ tracker->events, 0 };
}

struct selection tracker_unlocked_in_wave(struct tracker *tracker)
{
    struct selection unlocked = no_events(tracker);
    array_foreach(row, tracker->in_wave.items, tracker->in_wave.count)
        if (!(*row)->event->locked)
            unlocked.events[unlocked.count++] = (*row)->event;
    return unlocked;
}

struct selection tracker_unlocked_in_kafka(struct tracker *tracker)
{
    struct selection unlocked = no_events(tracker);
    rows_foreach(row, tracker)
        if (is_in_kafka(&row->progress) && !row->event->locked)
            unlocked.events[unlocked.count++] = row->event;
    return unlocked;
}

static struct claimed_row *row_of(const struct tracker *tracker, const struct event *event)
{
    return &tracker->rows[event - tracker->batch->events];
}

void tracker_note_locks(struct tracker *tracker, struct selection tried)
{
    array_foreach(event, tried.events, tried.count)
        if (!(*event)->locked)
            set_wait(row_of(tracker, *event), WAIT_LOCK,
                     (*event)->locker ?: "another transaction has locked the row");
}

struct settlements tracker_settlements(struct tracker *tracker, enum row_state from)
{
    struct settlements list = { arena_array(tracker->batch->arena, struct settlement, tracker->count), 0 };
    rows_foreach(row, tracker)
        if (row->progress.state >= from && row->event->locked)
            list.items[list.count++] = (struct settlement){
                .event = row->event,
                .dead_error = row->progress.is_dead ? row->progress.error : NULL,
                .is_retry = row->had_receipt && !row->was_sent,
            };
    return list;
}

void tracker_settled(struct tracker *tracker, struct settlements settlements)
{
    array_foreach(settlement, settlements.items, settlements.count) {
        struct claimed_row *row = row_of(tracker, settlement->event);
        assert(row->progress.state == ROW_CONFIRMED);
        if (settlement->is_done)
            row->progress.state = ROW_SETTLED;
        else if (settlement->refusal)
            set_wait(row, WAIT_SETTLING,
                     arena_format(tracker->batch->arena, "it is in Kafka, but %s", settlement->refusal));
    }
}

/* A claim ends. */

static void hold_what_waits(struct tracker *tracker, usec_t now)
{
    struct arena *arena = tracker->batch->arena;
    rows_foreach(row, tracker) {
        take_turn(tracker, row);
        if (!has_turn(row) && !is_in_kafka(&row->progress))
            row->wait = WAIT_NONE;
        holds_meet(tracker->holds, arena, row->event, row->was_tried);
    }
    rows_foreach(row, tracker)
        if (row->wait)
            row->is_newly_held =
                holds_impose(tracker->holds, arena,
                             (struct hold_request){ row->event, row->wait, row->why, row->progress.attempts,
                                                    is_in_kafka(&row->progress) },
                             now);
}

static bool needs_receipt(const struct claimed_row *row)
{
    const struct progress *progress = &row->progress;
    switch (progress->state) {
    case ROW_READY:
        return !row->wait && (progress->max_flight_records || progress->attempts);
    case ROW_FAILED:
        return !row->wait || progress->letter;
    default:
        return progress->state != ROW_SETTLED;
    }
}

static void release_later(void *progress)
{
    progress_release(progress);
}

static void keep_progress(struct tracker *tracker, struct claimed_row *row)
{
    struct progress *progress = &row->progress;
    row->is_newly_confirmed = progress->is_uncounted;
    progress->is_uncounted = false;
    if (needs_receipt(row)) {
        if (progress->letter)
            letter_writer_keep(progress->letter, tracker->batch->arena);
        receipts_add(&tracker->receipts, row->event->ref, row->event->print, *progress);
    } else if (progress->reason) {
        arena_adopt(tracker->batch->arena, progress, release_later);
    }
}

struct claim_summary tracker_end_claim(struct tracker *tracker, usec_t now)
{
    const struct batch *batch = tracker->batch;
    /* The source has only found its way, so what was planned for this claim is for the next. */
    if (batch->count == 0 && !batch->exhaustive) {
        tracker->has_aborted |= tracker->follows_abort;
        holds_cancel_trials(tracker->holds);
    }
    hold_what_waits(tracker, now);
    /* Every pending row has come, and these were not among them. */
    if (batch->exhaustive && !tracker->leaves_out_rows)
        receipts_foreach(receipt, &tracker->receipts)
            if (receipt->misses > 0)
                receipts_remove(&tracker->receipts, receipt);

    struct claim_summary summary = { tracker->rows, tracker->count, .rows_remain = !batch->exhaustive };
    rows_foreach(row, tracker) {
        summary.settled += row->progress.state == ROW_SETTLED;
        summary.rows_remain |= row->progress.state != ROW_SETTLED && !row->wait;
        keep_progress(tracker, row);
    }
    summary.has_moved = holds_end_trials(tracker->holds, batch->exhaustive, now) || tracker->has_moved ||
                        summary.settled > 0 || batch->count == 0 ||
                        tracker->has_aborted != tracker->follows_abort;
    tracker->batch = NULL;
    tracker->count = 0;
    return summary;
}

/* Transactions, and what happens between claims. */

void tracker_commit(struct tracker *tracker, usec_t now)
{
    rows_foreach(row, tracker)
        commit(tracker, &row->progress, now);
    receipts_foreach(receipt, &tracker->receipts)
        commit(tracker, &receipt->progress, now);
}

void tracker_abort(struct tracker *tracker)
{
    tracker->has_aborted = true;
    rows_foreach(row, tracker) {
        roll_back(&row->progress);
        /* It has lost its turn and so gets no hold, yet it must not spoil the next transaction too. */
        if (row->wait && row->progress.state == ROW_READY && !has_turn(row))
            row->progress.max_flight_records = 1;
    }
    receipts_foreach(receipt, &tracker->receipts)
        roll_back(&receipt->progress);
}

void tracker_late_report(struct tracker *tracker, const struct delivery_report *report, usec_t now)
{
    assert(!tracker->batch);
    receipts_foreach(receipt, &tracker->receipts)
        if (receipt->progress.state == ROW_IN_FLIGHT && receipt->progress.ticket == report->ticket)
            take_report(tracker, &receipt->progress, report, now);
    holds_release_kafka(tracker->holds);
}

struct marker tracker_marker(const struct tracker *tracker, struct arena *arena, uint64_t xid)
{
    size_t most = receipts_count(&tracker->receipts) + tracker->count;
    struct marker marker = { xid, arena_array(arena, struct marker_row, most), 0 };
    receipts_foreach(receipt, &tracker->receipts)
        if (is_in_kafka(&receipt->progress))
            marker.rows[marker.count++] =
                (struct marker_row){ receipt->ref, receipt->print, .is_dead = receipt->progress.is_dead };
    rows_foreach(row, tracker)
        if (is_in_kafka(&row->progress) && row->progress.state != ROW_SETTLED)
            marker.rows[marker.count++] =
                (struct marker_row){ row->event->ref, row->event->print, row->progress.is_dead,
                                     xid && row->event->locked };
    return marker;
}

void tracker_restore(struct tracker *tracker, struct marker marker, bool replaces)
{
    assert(!tracker->batch);
    receipts_foreach(receipt, &tracker->receipts)
        if (replaces && is_in_kafka(&receipt->progress))
            receipts_remove(&tracker->receipts, receipt);
    array_foreach(row, marker.rows, marker.count) {
        struct progress progress = { .state = ROW_CONFIRMED, .is_dead = row->is_dead };
        if (row->is_dead) {
            progress.reason = text_format("see dead letter %s", letter_id(row->print.identity).text);
            progress.error = must(strdup(progress.reason));
        }
        receipts_add(&tracker->receipts, row->ref, row->print, progress);
    }
}

struct slices tracker_receipt_refs(const struct tracker *tracker, struct arena *arena)
{
    struct slices refs = { arena_array(arena, struct slice, receipts_count(&tracker->receipts)), 0 };
    receipts_foreach(receipt, &tracker->receipts)
        refs.items[refs.count++] = row_ref_bytes(&receipt->ref);
    return refs;
}

void tracker_sweep(struct tracker *tracker, const bool *exists)
{
    receipts_foreach(receipt, &tracker->receipts) {
        receipt->misses = *exists++ ? 0 : receipt->misses + 1;
        if (receipt->misses > (receipt->progress.state >= ROW_IN_FLIGHT ? MAX_MISSES : 0))
            receipts_remove(&tracker->receipts, receipt);
    }
}
