/* Where events come from. A source belongs to one thread. After an error, ask `is_broken` first. */
#pragma once

#include "base/batch.h"
#include "base/stop.h"
#include "config/config.h"

/* What a claim leaves out. */
struct claim {
    struct slices topics;
    struct slices keys;       /* each is a topic, a space and a key */
    struct slices rows;       /* of row_ref */
    struct slices trial_rows; /* taken without asking for their topic or key, which may be what fails */
    bool unlocked;            /* many rows may be unable to go: lock none until `lock` is called */
};

struct source {
    /* Names the table and its database, the same for every relay and after a failover. */
    const char *origin;
    /* Ownership ends with each claim, so relays take turns. */
    bool takes_turns;
    const char *waits_for; /* see struct status */

    /* Tries to become the owner, or stays it. Call it before each claim. */
    bool (*own)(struct source *source, bool *owned, struct error *err);

    /*
     * Fills the batch with the first pending rows, in order and within the batch limits. A row whose record
     * cannot be made comes with its outcome. Every claim that succeeds ends in `settle` or `abandon`.
     */
    bool (*claim)(struct source *source, const struct claim *claim, struct batch *batch, struct error *err);

    /* Sets `locked` on the events whose rows are free and unchanged. */
    bool (*lock)(struct source *source, struct batch *batch, struct selection events, struct error *err);

    /* The event's whole row as JSON, in the batch's memory. Null if that is over max_event_bytes. */
    bool (*whole_row)(struct source *source, struct batch *batch, struct event *event, struct slice *json,
                      struct error *err);

    /* Makes the confirmed events' fate last, and sets `settling` on those that it got to. */
    bool (*settle)(struct source *source, struct batch *batch, struct error *err);
    void (*abandon)(struct source *source);

    /* Sleeps until the deadline, a request to stop, or a sign of new rows, which sets `woken`. */
    bool (*wait)(struct source *source, usec_t deadline, bool *woken, struct error *err);

    /* Keeps the connection and the ownership alive. Between claims, call it every claim_timeout / 4. */
    bool (*tick)(struct source *source, struct error *err);

    /* Counts the pending rows, up to `limit`. */
    bool (*backlog)(struct source *source, size_t limit, size_t *count, struct error *err);

    /* For each of the rows, whether that version of it still exists. */
    bool (*verify)(struct source *source, struct slices rows, bool *exists, struct error *err);

    bool (*is_broken)(const struct source *source);
    void (*free)(struct source *source);
};

static inline void source_free(struct source *source)
{
    if (source)
        source->free(source);
}
DEFINE_SCOPED_STRUCT(source)
