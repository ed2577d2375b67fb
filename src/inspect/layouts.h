/* The outbox tables of well-known frameworks, each known by all of its columns and their types. */
#pragma once

#include "postgres/table.h"

struct layout {
    const char *name;
    const char *example; /* in conf/examples */
    /* "name:kind" for each column, with a "?" after one that some versions lack. */
    const char *shape;
    const char *yaml; /* the keys after `table`, with their comments, not indented */
};

/* NULL unless the table has exactly the columns of some layout: one more could change what the others mean.
 */
const struct layout *layout_of(const struct table *table);
