/* The outbox tables of well-known frameworks, each known by all of its columns and their types. */
#pragma once

#include "postgres/table.h"

struct layout {
    const char *name;
    const char *example; /* in conf/ */
    /* "name:kind" for each column, with a "?" after one that some versions lack. */
    const char *shape;
    const char *yaml; /* the keys after `table`, with their comments, not indented */
    /* Tells layouts of one shape apart: an SQL aggregate over some rows, with the table's oid in $1. Or NULL.
     */
    const char *sign;
};

/* NULL unless the table has exactly the columns of some layout: one more could change what the others mean.
 */
const struct layout *layout_of(struct pg *pg, const struct table *table);
