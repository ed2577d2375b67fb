/* Reads a slot's stream into the window, and tells the server how far the slot may advance. */
#pragma once

#include "postgres/stream.h"
#include "wal/bookmark.h"
#include "wal/relations.h"

struct transaction {
    lsn_t lsn;      /* of its commit record; 0 between transactions */
    uint64_t stamp; /* tells apart two histories that a failover has given the same positions */
    uint32_t xid;
    uint64_t rows;    /* so far */
    uint64_t changes; /* so far: all inserts and messages, the outbox's or not */
};

struct feed {
    struct pg_stream *stream;
    struct window *window;
    struct bookmark *bookmark;
    struct relations relations;
    const char *prefix; /* of the messages to take, or NULL */

    lsn_t start;
    lsn_t reached; /* all that committed before it has entered the window */
    struct transaction open;
    uint64_t completed; /* counts the transactions that brought rows */

    lsn_t reported;
    usec_t reported_at;
};

/* Takes the stream over. The caller then sets `start` and `reached` to the slot's position. */
struct feed *feed_start(struct pg_stream *stream, struct window *window, struct bookmark *bookmark,
                        struct relations relations, struct error *err);

/* Reports the position one last time, and gives the server a moment to take it. */
void feed_free(struct feed *feed);
DEFINE_SCOPED_STRUCT(feed)

/* Handles one message, or sets `dry` if none has arrived. */
bool feed_step(struct feed *feed, bool *dry, struct error *err);

/* Tells the server the position if that is due. With `promptly`, any advance is. */
bool feed_report(struct feed *feed, bool promptly, struct error *err);
