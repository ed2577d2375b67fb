/* The rows that have been read and are not settled yet, in commit order. No I/O. */
#pragma once

#include "base/batch.h"
#include "wal/pgoutput.h"

/* The table's columns at the time when some rows were written. */
struct layout {
    struct pgoutput_column *columns;
    size_t count;
    bool compared; /* with the catalog, after it was first seen */
};

/* One allocation holds it and its values. */
struct row {
    struct row *prev;
    struct row *next;
    lsn_t lsn;    /* inside the record that committed it; 0 in a backfill */
    lsn_t resume; /* a stream that starts here brings the row again */
    struct identity identity;
    struct layout *layout; /* NULL for a message, whose one value is its content */
    char *route;           /* its topic, a space and its key, once they have mattered to a claim */
    size_t route_size;
    size_t topic_size;
    size_t bytes;
    size_t count;
    struct slice values[]; /* each is followed by a NUL */
};

struct window {
    struct row *first;
    size_t count;
    size_t bytes;
    size_t capacity; /* in bytes; the last row may exceed it */
};

/* Copies the values. `origin` is any bytes that no other row has, and that this one has on every reading. */
struct row *window_add(struct window *window, const struct slice *values, size_t count, struct slice origin);

/* The row lives on until the arena is freed. */
void window_remove(struct window *window, struct row *row, struct arena *heir);
void window_clear(struct window *window);

static inline bool window_is_full(const struct window *window)
{
    return window->bytes >= window->capacity;
}

struct row_ref row_ref_of(const struct row *row);
lsn_t row_ref_lsn(struct slice ref);

void row_remember_route(struct row *row, const struct record *record);
