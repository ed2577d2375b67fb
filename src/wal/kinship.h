/* Whether a table that the stream names was the outbox, or a child of it, when its rows were written. */
#pragma once

#include "postgres/table.h"
#include "wal/layout.h"

enum kinship {
    KINSHIP_NONE,
    KINSHIP_PRESENT,
    KINSHIP_FORMER,   /* it has been dropped or detached since */
    KINSHIP_DOUBTFUL, /* the same, and it may as well have been something else */
};

struct logged_table {
    Oid oid;
    const char *schema;
    const char *name;
    const struct layout *layout;
    uint32_t xid; /* of the transaction that brings it */
};

/* `outbox` is qualified and quoted. */
bool kinship_find(struct pg *pg, const struct outbox_config *config, const char *outbox,
                  const struct logged_table *table, enum kinship *kinship, struct error *err);
