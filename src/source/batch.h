/* The rows of one claim, as records. A batch has one thread, and owns all that it points to. */
#pragma once

#include "base/record.h"

/* Where one version of a row is stored. No other row ever has it. A source may leave any part zero. */
struct row_ref {
    char table[4];
    char place[6];
    char version[4]; /* changes when the row is updated, and in some rewrites of its table */
    char file[4];    /* changes in every rewrite */
};

static inline struct slice row_ref_bytes(const struct row_ref *ref)
{
    return (struct slice){ (const char *)ref, sizeof *ref };
}

/* What tells a row from others once it has moved. receipts.c compares them, and markers store them. */
struct fingerprint {
    uint64_t identity; /* of this version of the row, whichever relay looks; the id of its dead letter */
    uint64_t id;       /* 0 if the table has none */
    uint64_t content;  /* of the record's topic, key and payload */
    uint32_t mapping;  /* of how those are made; contents compare only where it is the same */
};

enum flaw {
    FLAW_NONE,
    FLAW_BAD,       /* no record can be made of it */
    FLAW_OVERSIZE,  /* over max_event_bytes, and not fetched */
    FLAW_NO_SCHEMA, /* the registry has not given it */
};

struct event {
    struct record record;
    struct schema_choice schema;
    struct slice unencoded; /* once the record's payload is encoded, what it was */
    bool has_topics_schema; /* with FLAW_NO_SCHEMA: every row of its topic waits for the same */
    struct row_ref ref;
    struct fingerprint print;
    struct slice label; /* the row's id, for people; null when the table has none */
    bool has_unique_id;
    bool uncomputable; /* of `record`, only the topic and key are known, and only if they could be computed */
    bool locked;
    const char *locker; /* who has the lock instead, if that is known */

    enum flaw flaw;
    const char *reason;      /* for the flaw; it quotes no value */
    const char *full_reason; /* the same in PostgreSQL's own words, which may; or NULL */
};

struct batch {
    struct arena *arena;
    struct event *events;
    size_t count;
    bool exhaustive;  /* the source had no other row to offer */
    size_t max_rows;  /* 0 for batch_size, which the relay raises under a backlog */
    size_t max_bytes; /* to fetch for it, which the relay lowers on a narrow link; batch_bytes applies too */
};

/* Some events of a batch, in its order. */
struct selection {
    struct event **events;
    size_t count;
};

struct batch *batch_new(void);
void batch_free(struct batch *batch);
DEFINE_SCOPED_STRUCT(batch)

/* Replaces the events with `count` empty ones. */
void batch_reserve(struct batch *batch, size_t count);

/* Of the keys and payloads. */
size_t batch_size_in_bytes(const struct batch *batch);

struct selection batch_select(struct batch *batch, bool (*wanted)(const struct event *));

static inline struct selection selection_part(struct selection selection, size_t from, size_t to)
{
    return (struct selection){ selection.events + from, to - from };
}

#define batch_foreach(event, batch) array_foreach(event, (batch)->events, (batch)->count)

static inline bool event_is_sound(const struct event *event)
{
    return event->flaw == FLAW_NONE;
}

/* As people name it: by its row's id, or by its own. */
static inline bool event_has_id(const struct event *event, const char *id)
{
    const struct header *header = record_header(&event->record, "id");
    return slice_equal(event->label, slice_of(id)) || (header && slice_equal(header->value, slice_of(id)));
}

/* For its dead letter and `$error`, and never for the log. */
static inline const char *event_full_reason(const struct event *event)
{
    return event->full_reason ?: event->reason;
}
