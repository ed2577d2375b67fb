/* The table's columns at the time when some rows were written. */
#pragma once

#include "postgres/connection.h"
#include "wal/pgoutput.h"

struct layout_column {
    const char *name;
    const char *logged_name; /* in the database's encoding */
    Oid type;
};

struct layout {
    struct layout_column *columns;
    size_t count;
    bool compared;     /* with the catalog, after it was first seen */
    const char *doubt; /* why its rows may not be the outbox's, or NULL */
};

struct layout *layout_new(struct arena *arena, size_t count);
bool layout_name_column(struct pg *pg, struct arena *arena, struct layout_column *column,
                        struct pgoutput_column logged, struct error *err);
