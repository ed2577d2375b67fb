/* The table as it is now, and how rows that were written under another layout fit into it. */
#pragma once

#include "source/mapping.h"
#include "wal/window.h"

struct field {
    const struct column *column;
    Oid type;             /* as declared, which is how the log names it */
    Oid base_type;        /* under any domains, which is how a query names it */
    const char *type_sql; /* without a length, which would cut a value that was written under another */
    const char *sized_type_sql;
    const char *collation;  /* a COLLATE clause, or empty */
    const char *generation; /* the expression of a generated column, which the log leaves out; or NULL */
    struct slice missing;   /* its value in rows that are older than itself, as the log would give it */
    bool is_plain;          /* polling would send its text form, or for bytea its bytes */
    bool is_used;           /* by the mapping */
};

struct shape {
    struct arena *arena;
    const struct mapping *mapping;
    struct field *fields; /* beside the table's columns */
    size_t count;
};

enum {
    ABSENT = -1,
};

struct fit {
    const struct layout *layout;
    int *indexes;       /* beside the fields: which of a row's values each is, or ABSENT */
    bool is_exact;      /* no column has been added, dropped, renamed or retyped */
    bool is_retyped;    /* of the columns that the mapping uses, one has been */
    const char *misfit; /* why the rows' records cannot be trusted, or NULL */
};

/* Call it inside a transaction. */
struct shape *shape_new(struct pg *pg, const struct outbox_config *config, struct error *err);
void shape_free(struct shape *shape);
DEFINE_SCOPED_STRUCT(shape)

struct fit shape_fit(const struct shape *shape, const struct layout *layout, struct arena *arena);

static inline struct slice fit_value(const struct fit *fit, const struct shape *shape, const struct row *row,
                                     size_t field)
{
    return fit->indexes[field] == ABSENT ? shape->fields[field].missing : row->values[fit->indexes[field]];
}
