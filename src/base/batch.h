/* The rows of one claim on their way to Kafka. A batch has one thread, and owns all that it points to. */
#pragma once

#include <stdint.h>

#include "base/arena.h"
#include "base/slice.h"

enum {
    ANY_PARTITION = -1,
};

struct header {
    struct slice name;
    struct slice value;
};

struct record {
    struct slice topic; /* followed by a NUL */
    struct slice key;
    struct slice payload;
    struct header *headers;
    size_t header_count;
    int32_t partition; /* or ANY_PARTITION */
    int64_t timestamp; /* milliseconds since 1970; 0 is the time of sending */
};

/* Where the source finds this version of the row. Only the source looks inside. */
struct row_ref {
    char bytes[14];
};

static inline struct slice row_ref_bytes(const struct row_ref *ref)
{
    return (struct slice){ ref->bytes, sizeof ref->bytes };
}

/* Tells this version of the row from any other, wherever it is stored and whichever relay looks. */
struct identity {
    unsigned char bytes[16];
};

enum outcome {
    OUTCOME_PENDING,      /* free to be sent */
    OUTCOME_DELIVERED,    /* confirmed in its topic */
    OUTCOME_DEAD,         /* confirmed in the dead-letter topic */
    OUTCOME_SKIPPED,      /* not tried: behind a row that did not go, or out of time */
    OUTCOME_BAD,          /* failed alone, so by its own fault */
    OUTCOME_OVERSIZE,     /* over max_event_bytes, and not fetched */
    OUTCOME_LOCKED,       /* someone else holds its lock */
    OUTCOME_NO_TOPIC,     /* its topic takes no records now */
    OUTCOME_NO_PARTITION, /* its partition takes no records now */
    OUTCOME_IN_FLIGHT,    /* sent, and Kafka has yet to answer */
};

enum settling {
    SETTLING_NOT_DONE,
    SETTLING_DONE,
    SETTLING_REFUSED, /* `sent` or `dead` failed for this row alone */
};

struct event {
    struct record record;
    struct row_ref ref;
    struct identity identity;
    struct slice label; /* the row's id, for people; null when the table has none */
    bool uncomputable; /* of `record`, only the topic and key are known, and only if they could be computed */
    bool locked;

    enum outcome outcome;
    const char *reason;      /* why it was not delivered; it quotes no value */
    const char *full_reason; /* bad: the same in PostgreSQL's own words, which may; or NULL */
    enum settling settling;
    const char *settling_error;

    int32_t partition;    /* where the publisher routed it, or ANY_PARTITION */
    size_t company;       /* under suspicion: the most records that it may be sent with, itself included */
    uint64_t ticket;      /* in flight: names the late report that will tell its fate */
    bool buried;          /* in flight: as a dead letter */
    bool resumed;         /* sent during an earlier claim */
    bool too_large;       /* refused for its size */
    unsigned attempts;    /* bad: how often it has failed alone, this time included */
    const char *unburied; /* bad: why its dead letter was due and not written */
    bool newly_held;
    int64_t offset;    /* delivered */
    size_t part_bytes; /* bad: what the dead-letter topic's refusals say that a part may take; 0 before any */
};

struct batch {
    struct arena *arena;
    struct event *events;
    size_t count;
    bool exhaustive; /* the source had no other row to offer */
};

/* Some events of a batch, in its order. */
struct selection {
    struct event **events;
    size_t count;
};

struct batch *batch_new(void);
void batch_free(struct batch *batch);
DEFINE_SCOPED_STRUCT(batch)

/* Replaces the events with `count` pending, empty ones. */
void batch_reserve(struct batch *batch, size_t count);
size_t batch_count(const struct batch *batch, enum outcome outcome);

struct selection batch_select(struct batch *batch, bool (*wanted)(const struct event *));

static inline struct selection selection_part(struct selection selection, size_t from, size_t to)
{
    return (struct selection){ selection.events + from, to - from };
}

#define batch_foreach(event, batch) array_foreach(event, (batch)->events, (batch)->count)

static inline bool event_is_confirmed(const struct event *event)
{
    return event->outcome == OUTCOME_DELIVERED || event->outcome == OUTCOME_DEAD;
}

static inline bool event_is_pending(const struct event *event)
{
    return event->outcome == OUTCOME_PENDING;
}

static inline bool event_can_settle(const struct event *event)
{
    return event->locked && event_is_confirmed(event);
}

/* Confirmed during this claim. */
static inline bool event_is_fresh(const struct event *event)
{
    return event_is_confirmed(event) && !event->resumed;
}

/* For its dead letter and `$error`, and never for the log. */
static inline const char *event_full_reason(const struct event *event)
{
    return event->full_reason ?: event->reason;
}

/* An upper bound on the bytes that it adds to a Kafka record batch. */
size_t record_size(const struct record *record);

/* Whether the two must arrive in order. */
bool record_shares_key(const struct record *a, const struct record *b);

/* The last header of that name, or NULL. */
const struct header *record_header(const struct record *record, const char *name);
