/*
 * The rows that Kafka has, or may yet get, and that are not settled. When a claim meets one again it is not
 * sent a second time, however long the fault lasts. No I/O.
 */
#pragma once

#include <uthash.h>

#include "base/batch.h"

enum {
    /* With this many outstanding, no new row is sent. */
    MAX_RECEIPTS = 20000,
};

struct receipt {
    struct identity identity;
    struct row_ref ref;
    bool dead;
    uint64_t ticket; /* 0 once it is confirmed */
    char *reason;    /* of a dead letter */
    UT_hash_handle hh;
};

struct receipts {
    struct receipt *first;
};

#define receipts_foreach(receipt, receipts)                                                                \
    for (struct receipt *receipt = (receipts)->first, *next_; receipt && (next_ = receipt->hh.next, true); \
         receipt = next_)

void receipts_clear(struct receipts *receipts);
size_t receipts_count(const struct receipts *receipts);

/* For an event that is confirmed or in flight. */
void receipts_add(struct receipts *receipts, const struct event *event);
void receipts_remove(struct receipts *receipts, struct receipt *receipt);

/* Gives the events that have a receipt their outcome. */
void receipts_apply(const struct receipts *receipts, struct batch *batch);

/* Adds those that a claim leaves behind, and removes those that it settled. */
void receipts_update(struct receipts *receipts, const struct batch *batch);

struct late_tally {
    size_t published;
    size_t dead_letters;
};

struct late_tally receipts_resolve(struct receipts *receipts, uint64_t ticket, bool delivered);
