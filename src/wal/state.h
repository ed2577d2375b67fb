/* What the files of the log's source share. */
#pragma once

#include "source/ownership.h"
#include "source/source.h"
#include "wal/backfill.h"
#include "wal/feed.h"
#include "wal/offer.h"
#include "wal/slot.h"

enum phase {
    PHASE_STANDBY,
    PHASE_CREATING, /* the server waits for the transactions that are older than the new slot */
    PHASE_BACKFILLING,
    PHASE_STREAMING,
};

/* The bookmark that the database holds. */
struct stored {
    bool exists;
    lsn_t until; /* it is of no use once the slot's position has passed this */
    uint64_t hash;
};

struct wal {
    struct source source;
    struct arena *arena;
    const struct outbox_config *config;
    struct pg_options options;
    struct pg *pg; /* for all but the stream and the backfill */
    struct ownership ownership;
    struct shape *shape;
    lsn_t end; /* of the log, when the source was opened */

    enum phase phase;
    struct pg_stream *creation;
    struct backfill backfill;
    struct feed *feed;
    struct window window;
    struct offer offer; /* during a claim */
    size_t trip_rows;   /* the most that go to the server to be computed at once */

    struct bookmark bookmark;
    struct stored stored;
    uint64_t binding; /* of the bookmark; 0 until it has been recalled */
    bool has_sent;
    lsn_t last_sent; /* no row of a later commit has been */

    struct slot slot; /* as last inspected */
    usec_t next_inspection;
    usec_t next_publication_check;
    usec_t next_stall_report;
    bool awaits_standby;
    bool broken;
    struct error cause; /* of that */
};

static inline struct wal *wal_of(struct source *source)
{
    return (struct wal *)source;
}

/* Rows may have been missed, so only a new source, which starts at the slot's position, can go on. */
static inline bool wal_break(struct wal *wal, const struct error *err)
{
    wal->broken = true;
    wal->cause = *err;
    return false;
}
