/*
 * How far a cursor has got. Every row up to `read_to` is done with, unless it is unsent or lies in a gap.
 * No I/O.
 *
 * Stored, it is a series of unsigned LEB128 numbers, which wrap at 64 bits: the format, 1; the length of the
 * table's name, and then its bytes; `read_to`; the members of the witness; the unsent ids; and the gaps. Each
 * of the last two is a count of ranges, and for each range its first id less the last id before it (at first
 * 0), and its last less its first.
 */
#pragma once

#include "base/arena.h"
#include "cursor/witness.h"

enum {
    MAX_UNSENT = 100000,
    MAX_GAPS = 4096,
};

struct cursor_position {
    const char *table;
    int64_t read_to;
    struct witness witness;
    struct ranges unsent;
    struct ranges gaps; /* ids that had no row when they were passed */
};

struct slice position_write(struct arena *arena, const struct cursor_position *position);

/* The arena gets the table's name. Clear the position whatever the result. */
bool position_read(struct arena *arena, struct slice bytes, struct cursor_position *position,
                   struct error *err);
void position_clear(struct cursor_position *position);

/* The lowest id that is still to be sent, gaps apart. */
static inline int64_t position_next_id(const struct cursor_position *position)
{
    return position->unsent.count > 0 ? position->unsent.items->first : position->read_to + 1;
}
