/* The rows of the window that one claim has put into its batch. */
#pragma once

#include "wal/shape.h"

struct offered {
    struct row *row;
    const struct fit *fit; /* NULL for a message */
    struct slice payload;  /* a large one that stays here while the server computes the rest; or null */
    bool is_too_large;     /* for the server to compute: it gets none of the large values */
};

struct offer {
    const struct shape *shape;
    struct batch *batch;
    struct offered *rows; /* beside the events */
};

static inline struct offered *offered_as(const struct offer *offer, const struct event *event)
{
    return &offer->rows[event - offer->batch->events];
}
