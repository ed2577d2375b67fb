/* Where events come from. A source belongs to one thread. After an error, ask `is_broken` first. */
#pragma once

#include "base/stop.h"
#include "config/config.h"
#include "source/batch.h"

/* What a claim leaves out. */
struct claim {
    struct slices topics;
    struct slices keys;       /* each is a topic, a space and a key */
    struct slices rows;       /* of row_ref */
    struct slices trial_rows; /* taken without asking for their topic or key, which may be what fails */
    bool unlocked;            /* many rows may be unable to go: lock none until `lock` is called */
};

/* A locked row that Kafka has. */
struct settlement {
    struct event *event;
    const char *dead_error; /* NULL if the row itself was sent */
    bool is_retry;          /* an earlier claim did not settle it */

    /* The source sets one of these, unless it has run out of time. */
    bool is_done;
    const char *refusal;
};

struct settlements {
    struct settlement *items;
    size_t count;
};

struct source_news {
    bool has_rows;   /* a claim might find what the last one did not */
    bool has_unread; /* so listen again at once */
    int fd;          /* or when this is readable */
    usec_t claim_at; /* at the latest; 0 if the source has no such wish */
};

/* What Kafka keeps for a source that has no place of its own for its position. */
struct stored_position {
    struct slice value;      /* null for none */
    bool is_lost;            /* there has been one */
    const char *replacement; /* where an operator wants it instead; or NULL */
};

struct source {
    /* Both are the same for every relay, and after a failover. */
    const char *table;   /* with its database */
    const char *cluster; /* only with exactly_once */
    /* Ownership ends with each claim, so relays take turns. */
    bool takes_turns;
    const char *waits_for;  /* see struct status; NULL for nothing */
    const char *glance_sql; /* a cheap query that has a row if a claim would; or NULL */
    uint64_t late_rows;     /* the relay takes them over */
    uint64_t moves;         /* changes when the position does */

    /* Tries to become the owner, or stays it. Call it before each claim. */
    bool (*own)(struct source *source, bool *owned, struct error *err);

    /*
     * Fills the batch with the first pending rows, in order and within the batch limits. A row whose record
     * cannot be made comes with its flaw. Every claim that succeeds ends in `settle` or `abandon`.
     */
    bool (*claim)(struct source *source, const struct claim *claim, struct batch *batch, struct error *err);

    /* Sets `locked` on the events whose rows are free and unchanged. */
    bool (*lock)(struct source *source, struct batch *batch, struct selection events, struct error *err);

    /* The event's whole row as JSON, in the batch's memory. Null if that is over max_event_bytes. */
    bool (*whole_row)(struct source *source, struct batch *batch, struct event *event, struct slice *json,
                      struct error *err);

    /*
     * Settles the rows for good, and may reorder the list. After an error none counts as done. Under
     * exactly_once it settles all or none, as the marker says, and then gives some a refusal.
     */
    bool (*settle)(struct source *source, struct batch *batch, struct settlements settlements,
                   struct error *err);
    void (*abandon)(struct source *source);

    /* For exactly_once: names the transaction that will settle these. Some may lose their locks. */
    bool (*prepare_settle)(struct source *source, struct batch *batch, struct settlements settlements,
                           uint64_t *xid, struct error *err);
    /* True also if it is too old to tell. */
    bool (*has_committed)(struct source *source, uint64_t xid, bool *has_committed, struct error *err);

    /*
     * A source whose position is kept in Kafka has these in place of the two above. Its owner calls the first
     * before any claim. The second counts the rows with the refs in `sent` as settled.
     */
    bool (*place)(struct source *source, struct stored_position stored, struct error *err);
    struct slice (*position)(struct source *source, struct arena *arena, struct slices sent);

    /* Between claims: takes in what the server has said, without waiting. */
    bool (*listen)(struct source *source, struct source_news *news, struct error *err);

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
