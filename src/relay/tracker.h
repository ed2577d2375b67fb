/*
 * Decides what is sent, held, retried, dead-lettered and settled. It is told what happened and says what to
 * do next, and does no I/O. docs/architecture.md has the table of a row's states.
 *
 * A claim goes: plan, admit, any number of waves, settle, end. What is given out meanwhile is in the batch's
 * memory.
 */
#pragma once

#include "kafka/wave.h"
#include "relay/holds.h"
#include "relay/marker.h"
#include "relay/receipts.h"

enum {
    /* With this many rows in Kafka and not settled, no new row is sent. A marker lists them all. */
    MAX_RECEIPTS = 20000,
};

/* Others may look, and only the tracker writes. */
struct claimed_row {
    struct event *event;
    struct progress progress;
    struct claimed_row *ahead; /* the row before it of its key */
    enum wait wait;
    const char *why;         /* it waits; it quotes no value */
    bool is_stuck;           /* it will wait until someone acts, or its letter can be written */
    bool is_given_up;        /* by an operator */
    bool is_deferred;        /* to a later claim */
    bool had_receipt;        /* from an earlier one */
    bool was_tried;          /* something has become of it in this one */
    bool was_sent;           /* or has failed, in this one */
    bool is_newly_confirmed; /* these two are set when the claim ends */
    bool is_newly_held;
    uint64_t wave;     /* the last that it was given out in */
    int32_t partition; /* where it was delivered in this claim; negative otherwise, like the offset */
    int64_t offset;
};

struct claimed_rows {
    struct claimed_row **items;
    size_t count;
};

struct tracker;

struct tracker *tracker_new(const struct outbox_config *config, unsigned seed);
void tracker_free(struct tracker *tracker);

/* What the next claim must leave out. */
struct claim tracker_plan(struct tracker *tracker, struct arena *arena, usec_t now);
void tracker_admit(struct tracker *tracker, struct batch *batch);

/* Straight after that: the row gets its letter as soon as it has its turn, unless Kafka may have it. */
void tracker_give_up(struct tracker *tracker, const struct event *event);

/* Whether this claim tries something that has failed before. */
bool tracker_expects_failure(const struct tracker *tracker);

/* The rows whose letters may begin now. Begin or withhold each, while there is room. */
struct claimed_rows tracker_letters_due(struct tracker *tracker, usec_t now);
bool tracker_has_room_for_letter(const struct tracker *tracker);
void tracker_begin_letter(struct tracker *tracker, struct claimed_row *row, struct slice whole_row,
                          usec_t wall);
void tracker_withhold_letter(struct tracker *tracker, struct claimed_row *row, const char *obstacle);

/*
 * The records to send next. It never gives a row that is behind an unconfirmed one of its key, unless that
 * one comes before it in the same wave and goes to the same partition. Only a preview has rows that are not
 * locked.
 */
struct wave tracker_next_wave(struct tracker *tracker, bool is_preview);

/* Takes the reports on the last wave. False if none of them is news. */
bool tracker_report(struct tracker *tracker, struct wave wave, usec_t now);

/* Those of the last wave, or those that Kafka has, that are not locked. Try to lock them, and then say so. */
struct selection tracker_unlocked_in_wave(struct tracker *tracker);
struct selection tracker_unlocked_in_kafka(struct tracker *tracker);
void tracker_note_locks(struct tracker *tracker, struct selection tried);

/* The locked rows in that state or a later one. Only those that are ROW_CONFIRMED may be settled. */
struct settlements tracker_settlements(struct tracker *tracker, enum row_state from);

void tracker_settled(struct tracker *tracker, struct settlements settlements);

struct claim_summary {
    const struct claimed_row *rows; /* until the tracker's next call */
    size_t count;
    size_t settled;
    bool rows_remain; /* that another claim might take */
    bool has_moved;   /* so another claim would not just do the same */
};

struct claim_summary tracker_end_claim(struct tracker *tracker, usec_t now);

/* The rest may come between claims as well. */

/* The end of a Kafka transaction. Aborting is also right when the outcome is unknown: a marker then tells. */
void tracker_commit(struct tracker *tracker, usec_t now);
void tracker_abort(struct tracker *tracker);

/* The rows that Kafka has, or has acknowledged, and that are not settled. `xid` will settle the locked ones.
 */
struct marker tracker_marker(const struct tracker *tracker, struct arena *arena, uint64_t xid);

/* And these only between claims. */

void tracker_late_report(struct tracker *tracker, const struct delivery_report *report, usec_t now);

/* Takes the marker's rows for confirmed, in place of all that were or beside them. */
void tracker_restore(struct tracker *tracker, struct marker marker, bool replaces);

/* The refs of the rows with receipts. Find which of them still exist, and say so at once. */
struct slices tracker_receipt_refs(const struct tracker *tracker, struct arena *arena);
void tracker_sweep(struct tracker *tracker, const bool *exists);

/* Whether a row of it is in flight; and whether it has no hold and no receipt at all. */
bool tracker_awaits_kafka(const struct tracker *tracker);
bool tracker_is_idle(const struct tracker *tracker);

struct holds *tracker_holds(struct tracker *tracker);
