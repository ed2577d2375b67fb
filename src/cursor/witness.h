/*
 * The newest row that the cursor has read. While it stands, the ids up to it mean what they meant; after a
 * restore, a failover that lost commits or a reset, it is gone or is another. No I/O.
 */
#pragma once

#include "base/error.h"
#include "cursor/ranges.h"

/* Only numbers, in the order in which a position stores them. */
struct witness {
    int64_t id;       /* NO_ID if the table has no row that low; then the next three are 0 */
    int64_t xmin;     /* 0 if ALTER TABLE has written it */
    int64_t content;  /* a hash of the columns that records are made of */
    int64_t columns;  /* and of their names and types; contents compare only where it is the same */
    int64_t next_xid; /* when it was taken */
    int64_t table;    /* its oid and its database's */
    int64_t history;  /* changes when the server or the sequence is restarted */
    int64_t drawn;    /* the sequence's last value, or NO_ID if the role may not read that */
};

/*
 * `found` is the newest row up to `read_to` now. Fails, and says how to go on, if ids are being used again or
 * if that cannot be ruled out. Otherwise brings `known` up to date.
 */
bool witness_confirm(struct witness *known, struct witness found, int64_t read_to, struct ranges gaps,
                     struct error *err);
