/* The rows that have been read and are not settled yet, in commit order. No I/O. */
#pragma once

#include "source/exclusions.h"
#include "wal/layout.h"

enum {
    /* What is larger is not copied without need. */
    LARGE_VALUE = 1 << 20,
};

/* Where a reading meets a row, the same each time. */
struct place {
    lsn_t lsn;       /* inside the record that committed it; 0 in a backfill */
    uint64_t stamp;  /* tells apart two histories that have the same places */
    uint64_t change; /* counts from 1, within its transaction or the backfill */
};

static inline int place_compare(struct place a, struct place b)
{
    return a.lsn != b.lsn ? (a.lsn > b.lsn) - (a.lsn < b.lsn) : (a.change > b.change) - (a.change < b.change);
}

/* The memory that a row's values arrived in. The byte after each value may be overwritten. */
struct row_buffer {
    void *memory;
    void (*release)(void *);
};

void row_buffer_clear(struct row_buffer *buffer);

/* One allocation holds it and its values, unless they are large. */
struct row {
    struct row *prev;
    struct row *next;
    struct place place;
    lsn_t resume; /* a stream that starts here brings the row again */
    uint64_t identity;
    struct layout *layout;    /* NULL for a message, whose one value is its content */
    struct route_print route; /* once it has mattered to a claim */
    struct row_buffer buffer;
    struct slice letter; /* see written_replace_values() */
    char *reason;        /* for that letter */
    unsigned sharers;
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

/*
 * Copies the values, or takes their buffer over. `origin` is any bytes that no other row has, and that this
 * one has on every reading.
 */
struct row *window_add(struct window *window, struct slices values, struct row_buffer *buffer,
                       struct slice origin);

/* Keeps the row alive, in the window or not, until the arena is freed. */
void row_share(struct row *row, struct arena *arena);

void window_remove(struct window *window, struct row *row);
void window_clear(struct window *window);

static inline bool window_is_full(const struct window *window)
{
    return window->bytes >= window->capacity;
}

struct row_ref row_ref_of(const struct row *row);
lsn_t row_ref_lsn(struct slice ref);
