/* The config's other outboxes that poll the same table, however they name it and its server. */
#pragma once

#include "postgres/table.h"

struct neighbour {
    const struct outbox_config *config;
    const char *pending; /* in brackets */
    const char *selects; /* the same, and only in the partitions or children that it polls */
};

struct neighbours {
    struct neighbour *items;
    size_t count;
};

/* By the config alone. */
bool outboxes_may_share_a_database(const struct outbox_config *a, const struct outbox_config *b);

/* Call it inside a transaction. */
bool neighbours_find(struct pg *pg, struct arena *arena, const struct outbox_config *config,
                     const struct table *table, struct neighbours *found, struct error *err);

/* The condition for the rows that any of them selects. */
const char *neighbours_select(struct arena *arena, struct neighbours neighbours);
