/* The source that polls a table. A claim is one transaction, which locks its rows until they are settled. */
#pragma once

#include "poll/floor.h"
#include "poll/flush.h"
#include "source/compute.h"
#include "source/neighbours.h"
#include "source/ownership.h"
#include "source/source.h"

struct poller {
    struct source source;
    struct arena *arena;
    struct pg *pg;
    const struct outbox_config *config;
    const struct mapping *mapping;
    struct lane lane; /* with none, every row is this poller's */
    struct ownership ownership;
    bool owns;
    struct floor floor;
    struct flush flush;

    const char *from;    /* the table and its alias */
    const char *pending; /* in brackets */
    struct columns order;
    const char *order_sql; /* the whole clause, with what breaks ties; empty when any order will do */
    bool order_has_ties;
    const char *glance_sql;
    const char *plain_claim_sql; /* leaves no row out */
    const char *sent_sql;
    const char *dead_sql;
    struct supply supply;
    struct neighbours overlapping; /* those that may take a row from under this outbox, or lose one to it */

    uint32_t mapping_print;
    struct row_ref printed_at; /* a row of the file for which that was made */

    bool caught_up; /* the last claim took all that there was */
    usec_t prepare_at;
    bool went_well; /* every row of the last claim was sent and settled */
    bool settling_ahead;
    uint64_t xid;          /* of the claim; 0 until it is asked for */
    unsigned empty_claims; /* in a row */
    size_t limit;          /* rows in the next claim */
    size_t byte_limit;
    usec_t careful_until; /* a claim met a lock or a bad row, so the next ones look before they lock */
};

/* Connects, and tries all of the config's SQL against the table without changing a row. */
struct source *poll_open(const struct outbox_config *config, unsigned lane, const struct stop *stop,
                         struct error *err);

/* The same for looking: it has no lane, and must not try to own one. */
struct poller *poller_open(const struct outbox_config *config, const struct stop *stop, struct error *err);

static inline struct poller *poller_of(struct source *source)
{
    return (struct poller *)source;
}
