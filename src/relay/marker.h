/*
 * An exactly-once marker lists the rows that Kafka has and that may not be settled yet. No I/O.
 *
 * Numbers are big-endian. A row's fate is 'S' or 'D', for sent or dead-lettered.
 *
 * Format 1: the byte 1, and then for each row its identity (16 bytes), its row_ref without the file (14), and
 * its fate.
 *
 * Format 2: the byte 2, the PostgreSQL transaction that was to settle rows (8), and then for each row its
 * row_ref (18), its fingerprint (8, 8, 8 and 4), and its fate, in lower case if that transaction leaves it.
 */
#pragma once

#include "base/error.h"
#include "source/batch.h"

struct marker_row {
    struct row_ref ref;
    struct fingerprint print;
    bool is_dead;
    bool is_settling; /* in the marker's transaction */
};

struct marker {
    uint64_t xid; /* 0 for none */
    struct marker_row *rows;
    size_t count;
};

struct slice marker_write(struct arena *arena, struct marker marker);
bool marker_read(struct arena *arena, struct slice bytes, struct marker *marker, struct error *err);
