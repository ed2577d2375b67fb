/* Reads the rows that are older than the slot into the window, through one query on its own connection. */
#pragma once

#include "postgres/stream.h"
#include "source/mapping.h"
#include "wal/bookmark.h"

struct backfill {
    struct pg_stream *stream;
    struct window *window;
    struct bookmark *bookmark;
    struct pg *pg;
    struct arena *arena; /* it must outlive the rows, which point to their layout */
    struct layout *layout;
    struct slice *values; /* room for one row's */
    struct place place;   /* of the last row; its stamp covers the content of every row up to it */
    bool awaits_baseline;
    bool ended;
};

const char *backfill_sql(const struct mapping *mapping, struct arena *arena);

/* `snapshot` is the one that the slot's creation exported, or NULL for the table as it is now. */
bool backfill_start(struct backfill *backfill, const struct mapping *mapping, const char *snapshot,
                    struct error *err);

/* Takes one row, or sets `dry` if none has arrived. */
bool backfill_step(struct backfill *backfill, bool *dry, struct error *err);
