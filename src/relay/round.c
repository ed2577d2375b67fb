/* Does what the tracker says with the source and the publisher, and tells it what happened. */
#include "relay/round.h"

#include <sys/param.h>

#include "relay/exactly_once.h"
#include "relay/skips.h"
#include "relay/stats.h"

struct round {
    struct relay *relay;
    struct tracker *tracker;
    struct source *source;
    struct batch *batch;
    /* The times by which its steps must be over, so that the claim ends within claim_timeout. */
    usec_t last_wave_at;
    usec_t send_by;
    usec_t commit_by;
};

static bool lock(struct round *round, struct selection events, struct error *err)
{
    if (events.count > 0 && !round->source->lock(round->source, round->batch, events, err))
        return false;
    tracker_note_locks(round->tracker, events);
    return true;
}

static bool begin_letter(struct round *round, struct claimed_row *row, struct error *err)
{
    struct event *event = row->event;
    struct slice whole_row = { 0 };
    if (event->uncomputable &&
        !round->source->whole_row(round->source, round->batch, event, &whole_row, err)) {
        tracker_withhold_letter(round->tracker, row, err->message);
        return err->kind != FAULT_OUTAGE;
    }
    if (event->uncomputable && !whole_row.data)
        tracker_withhold_letter(round->tracker, row, "the whole row is more than max_event_bytes allows");
    else
        tracker_begin_letter(round->tracker, row, whole_row, clock_wall());
    return true;
}

static bool begin_letters(struct round *round, struct error *err)
{
    struct claimed_rows due = tracker_letters_due(round->tracker, clock_now());
    if (due.count == 0)
        return true;
    struct error obstacle;
    if (!publisher_provide_topic(round->relay->publisher,
                                 letters_topic(round->relay->config->dead_letter.topic), NULL, round->send_by,
                                 &obstacle)) {
        array_foreach(row, due.items, due.count)
            tracker_withhold_letter(round->tracker, *row, obstacle.message);
        return true;
    }

    struct selection events = { arena_array(round->batch->arena, struct event *, due.count), due.count };
    for (size_t i = 0; i < due.count; i++)
        events.events[i] = due.items[i]->event;
    if (!lock(round, events, err))
        return false;
    array_foreach(row, due.items, due.count) {
        bool has_time = row == due.items || clock_now() < round->last_wave_at;
        if ((*row)->event->locked && has_time && tracker_has_room_for_letter(round->tracker) &&
            !begin_letter(round, *row, err))
            return false;
    }
    return true;
}

/* Locking writes WAL, so a careful claim locks only the rows that have somewhere to go. */
static bool next_wave(struct round *round, struct wave *wave, struct error *err)
{
    *wave = tracker_next_wave(round->tracker, true);
    if (tracker_unlocked_in_wave(round->tracker).count == 0)
        return true;
    publisher_route(round->relay->publisher, *wave, round->send_by);
    tracker_report(round->tracker, *wave, clock_now());
    tracker_next_wave(round->tracker, true);
    if (!lock(round, tracker_unlocked_in_wave(round->tracker), err))
        return false;
    *wave = tracker_next_wave(round->tracker, false);
    return true;
}

static bool send_rows(struct round *round, struct error *err)
{
    struct relay *relay = round->relay;
    for (;;) {
        struct wave wave;
        if (!begin_letters(round, err) || !next_wave(round, &wave, err))
            return false;
        if (wave.count == 0)
            return true;
        if (relay_is_exactly_once(relay) && !exactly_once_begin(relay, round->send_by, err))
            return false;
        publisher_send(relay->publisher, wave, round->send_by);
        usec_t now = clock_now();
        if (!tracker_report(round->tracker, wave, now) || now >= round->last_wave_at ||
            now < publisher_throttled_until(relay->publisher) || !publisher_takes_records(relay->publisher))
            return true;
    }
}

/* Sets `is_over` if that has ended the source's claim. */
static bool settle_rows(struct round *round, bool *is_over, struct error *err)
{
    struct relay *relay = round->relay;
    if (!lock(round, tracker_unlocked_in_kafka(round->tracker), err))
        return false;
    bool may_settle = true;
    if (relay_is_exactly_once(relay) &&
        !exactly_once_commit(relay, round->batch, round->commit_by, &may_settle, err))
        return false;
    struct settlements settlements = tracker_settlements(round->tracker, ROW_CONFIRMED);
    *is_over = may_settle && settlements.count > 0;
    if (!*is_over)
        return true;
    if (!round->source->settle(round->source, round->batch, settlements, err))
        return false;
    tracker_settled(round->tracker, settlements);
    return true;
}

static bool claim_rows(struct relay *relay, const struct claim *claim, struct batch *batch, struct error *err)
{
    struct claim_size *size = &relay->claim_size;
    usec_t start = clock_now();
    batch->max_rows = size->rows;
    batch->max_bytes = size->bytes;
    bool has_claimed = relay->source->claim(relay->source, claim, batch, err);
    if (has_claimed || relay->source->is_broken(relay->source))
        claim_size_follow_link(size, relay->config,
                               has_claimed ? batch_size_in_bytes(batch) : size->bytes / 8,
                               clock_now() - start);
    if (!has_claimed)
        size->rows = relay->config->batch_size;
    return has_claimed;
}

/* If a schema is on its way the claim comes to nothing, so that no row is locked while it is awaited. */
static bool encode_rows(struct relay *relay, struct batch *batch)
{
    if (!relay->config->registry)
        return true;
    relay->encoder = relay->encoder ?: encoder_new(relay->config);
    if (batch->count == 0 && tracker_is_idle(relay->tracker))
        encoder_forget_rows(relay->encoder);
    if (encoder_encode(relay->encoder, batch))
        return true;
    batch->count = 0;
    batch->exhaustive = false;
    return false;
}

/* A held row comes in a claim only once its hold has ended. */
static const char *find_skip(struct relay *relay, struct arena *arena)
{
    uint64_t serial = relay->skip_serial;
    const char *id = skips_find(relay->config->name, arena, &relay->skip_serial);
    if (serial != relay->skip_serial)
        holds_release_all(tracker_holds(relay->tracker));
    return id;
}

static void give_up_skipped(struct relay *relay, const struct batch *batch, const char *id)
{
    array_foreach(event, batch->events, id || relay->skips_all ? batch->count : 0)
        if (relay->skips_all || event_has_id(event, id))
            tracker_give_up(relay->tracker, event);
}

static void note_skipped(struct relay *relay, struct claim_summary summary)
{
    array_foreach(row, summary.rows, summary.count)
        if (row->is_given_up && row->progress.is_dead && row->progress.state >= ROW_CONFIRMED) {
            relay->last_skipped = row->event->print.identity;
            skips_note_letter(relay->skip_serial, relay->last_skipped);
        }
}

bool round_run(struct relay *relay, usec_t *next_round, struct error *err)
{
    usec_t start = clock_now();
    usec_t percent = relay->config->claim_timeout / 100;
    scoped_struct(batch) batch = batch_new();
    struct round round = { relay,
                           relay->tracker,
                           relay->source,
                           batch,
                           .last_wave_at = start + 45 * percent,
                           .send_by = start + 70 * percent,
                           .commit_by = start + 85 * percent };

    const char *skipped = find_skip(relay, batch->arena);
    struct claim claim = tracker_plan(relay->tracker, batch->arena, start);
    claim.unlocked |= relay->task.failures > 0;
    if (!claim_rows(relay, &claim, batch, err))
        return false;
    relay->owned_at = start;
    relay->task.status.late_rows += relay->source->late_rows;
    relay->source->late_rows = 0;
    bool awaits_schema = !encode_rows(relay, batch);
    tracker_admit(relay->tracker, batch);
    give_up_skipped(relay, batch, skipped);
    struct track *tracks = stats_begin_claim(batch);

    bool is_over = false;
    bool done = batch->count == 0 || (send_rows(&round, err) && settle_rows(&round, &is_over, err));
    if (!is_over)
        relay->source->abandon(relay->source);
    struct claim_summary summary = tracker_end_claim(relay->tracker, clock_now());
    stats_end_claim(&relay->task, batch->arena, summary, tracks, clock_now() - start);
    claim_size_follow_round(&relay->claim_size, relay->config, summary.settled, batch_size_in_bytes(batch),
                            clock_now() - start);
    if (skipped || relay->skips_all)
        note_skipped(relay, summary);
    if (awaits_schema)
        encoder_wait(relay->encoder);

    relay->has_caught_up = !summary.rows_remain;
    /* A round that achieved nothing rests in full, so that a slow claim cannot keep the server busy. */
    usec_t rest = MIN(relay->config->poll_interval, summary.rows_remain ? SECOND : NEVER);
    *next_round = (summary.rows_remain && summary.has_moved) || exactly_once_is_open(relay)
                      ? 0
                      : (summary.settled > 0 ? start : clock_now()) + rest;
    return done;
}
