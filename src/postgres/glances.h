/* Asks of many tables, in few round trips, whether they have rows. A table that fails spoils no other's
 * answer. */
#pragma once

#include "postgres/connection.h"

struct glance {
    char *sql;
    const char *time_zone; /* NULL for UTC */
    uint64_t statement;    /* the number that it is prepared under; see struct glancer */
    enum {
        SEEN_NOTHING,
        SEEN_ROWS,
        SEEN_TROUBLE, /* it failed, was locked, or was slow */
    } seen;
};

/* Planning is most of a glance's cost, so the server keeps each plan. */
struct glancer {
    uint64_t last_statement;
    uint64_t forgotten_to; /* statements up to here are not on this connection */
    size_t unused;         /* statements that are, and that no glance has any more */
};

/* For a new connection. */
void glancer_reset(struct glancer *glancer);

/* Frees the SQL. */
void glancer_forget(struct glancer *glancer, struct glance *glance);

bool glancer_run(struct glancer *glancer, struct pg *pg, struct glance **glances, size_t count,
                 struct error *err);
