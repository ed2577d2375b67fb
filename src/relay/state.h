/* What the files of the relay share. It all belongs to one thread at a time. */
#pragma once

#include "kafka/publisher.h"
#include "relay/relay.h"
#include "relay/sizing.h"
#include "relay/tracker.h"
#include "source/encoder.h"

struct relay {
    struct task task;
    const struct outbox_config *config;
    unsigned lane;
    struct handovers *handovers;
    struct tracker *tracker;     /* NULL before the first step */
    struct encoder *encoder;     /* NULL until a round has needed it */
    struct source *source;       /* NULL while there is no connection */
    struct publisher *publisher; /* NULL until there has been one */
    char *table;                 /* as the last source named it */

    struct {
        bool is_loaded; /* into this source */
        bool has_been_stored;
        const char *replacement;
        uint64_t written; /* a hash of the last that was sent */
        usec_t written_at;
        uint64_t written_moves; /* the source's count at that time */
        uint64_t stored_moves;  /* the same, for the last that Kafka is known to have */
    } position;                 /* see position.h */

    uint64_t skip_serial;  /* see skips_find() */
    bool skips_all;        /* its config selects only the row that `skip` has named */
    uint64_t last_skipped; /* the ID of its letter */

    usec_t owned_at; /* when the source was last known to be the owner */
    struct claim_size claim_size;
    usec_t resume_at;
    usec_t next_sweep;
    usec_t kafka_down_since; /* 0 while it answers */
    bool has_caught_up;      /* the last claim left no row behind */
    bool may_own;
    bool has_taken_over; /* what lanes left before a reload */
    bool has_marker;     /* the open Kafka transaction has, so it takes nothing more */
};

static inline bool relay_is_exactly_once(const struct relay *relay)
{
    return relay->config->delivery == DELIVERY_EXACTLY_ONCE;
}

/* Then its publisher is lent to it too, for each step. */
static inline bool relay_is_pooled(const struct relay *relay)
{
    return relay->config->lent_connection != NULL;
}

/* For a long wait, during which it keeps its lock and its heartbeat. */
struct patience relay_patience(struct relay *relay, usec_t deadline);
