/* The tables that a stream has introduced. An adopted publication may have others besides the outbox. */
#pragma once

#include <uthash.h>

#include "wal/layout.h"

struct relation {
    Oid oid;
    struct layout *layout; /* NULL if its rows are not the outbox's */
    struct slice *values;  /* room for one row's */
    UT_hash_handle hh;
};

struct relations {
    struct pg *pg;
    const struct outbox_config *config;
    struct arena *arena; /* it must outlive the rows, which point to their layouts */
    const char *table;   /* qualified and quoted */
    struct relation *first;
};

/* `xid` is that of the transaction which the message came in. */
bool relations_learn(struct relations *relations, const struct pgoutput *message, uint32_t xid,
                     struct error *err);
struct relation *relations_find(const struct relations *relations, Oid oid);
void relations_clear(struct relations *relations);
