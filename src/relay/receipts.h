/*
 * What is remembered of a row between claims, and how the row is known again. Above all: that Kafka has it,
 * or may yet get it, so that it is not sent a second time however long a fault lasts. No I/O.
 */
#pragma once

#include <uthash.h>

#include "deadletter/writer.h"
#include "source/batch.h"

/* docs/architecture.md has the table of these. Only tracker.c changes them. */
enum row_state {
    ROW_READY,
    ROW_FAILED, /* by its own fault */
    ROW_IN_FLIGHT,
    ROW_ACKNOWLEDGED, /* in a Kafka transaction that has not committed */
    ROW_CONFIRMED,
    ROW_SETTLED,
};

/* How far a row has got. It owns what it points to. */
struct progress {
    enum row_state state;
    bool is_dead;      /* what Kafka has is its dead letter */
    bool is_uncounted; /* it was confirmed, and no claim has reported that */
    unsigned attempts; /* how often it has failed alone */
    size_t max_flight_records;
    uint64_t ticket;
    char *reason; /* for its last failure; it quotes no value */
    char *error;  /* the same in full, for its letter and `$error` */
    struct letter_writer *letter;
};

void progress_release(struct progress *progress);

struct receipt {
    struct row_ref ref;
    struct fingerprint print;
    struct progress progress;
    unsigned misses; /* sweeps in a row that did not find this version of the row */
    UT_hash_handle by_ref;
    UT_hash_handle by_id;
};

struct receipts {
    struct receipt *by_ref;
    struct receipt *by_id;
    /* No row with a receipt can have been settled, so one that is pending in a new version is still the same.
     */
    bool are_unsettled;
};

#define receipts_foreach(receipt, receipts)                    \
    for (struct receipt *receipt = (receipts)->by_ref, *next_; \
         receipt && (next_ = receipt->by_ref.next, true); receipt = next_)

size_t receipts_count(const struct receipts *receipts);

/* It takes the place of any with that ref. */
void receipts_add(struct receipts *receipts, struct row_ref ref, struct fingerprint print,
                  struct progress progress);
void receipts_remove(struct receipts *receipts, struct receipt *receipt);

/* Removes the row's receipt, if it has one, and gives what that held. */
bool receipts_take(struct receipts *receipts, const struct event *event, struct progress *progress);
