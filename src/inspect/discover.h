/* Finds the tables that are likely to be outboxes. */
#pragma once

#include "postgres/table.h"

enum likelihood {
    HAS_A_PAYLOAD,
    IS_CALLED_OUTBOX,
    HAS_A_KNOWN_LAYOUT,
};

struct candidate {
    const struct table *table;
    enum likelihood likelihood;
};

struct candidates {
    struct candidate *items; /* the likeliest first */
    size_t count;
};

bool discover_outboxes(struct pg *pg, struct arena *arena, struct candidates *found, struct error *err);
