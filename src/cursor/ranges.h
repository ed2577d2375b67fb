/* A set of ids, as ranges in rising order. No I/O. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Below every id. */
#define NO_ID INT64_MIN

struct range {
    int64_t first;
    int64_t last;
};

struct ranges {
    struct range *items;
    size_t count;
};

/* It must lie above all that are there. */
void ranges_append(struct ranges *ranges, struct range range);

bool ranges_have(struct ranges ranges, int64_t id);

/* The ids must be in rising order. */
void ranges_remove(struct ranges *ranges, const int64_t *ids, size_t count);

/*
 * Drops the lowest ranges until `most` are left. It spares some wide ones: after ids that were picked by hand
 * far ahead, all of the sequence's own fall into such a gap.
 */
void ranges_trim(struct ranges *ranges, size_t most);

void ranges_clear(struct ranges *ranges);
