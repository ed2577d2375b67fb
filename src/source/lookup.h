/* For commands: reads rows whether or not they are pending, as of one moment, and tells how each stands. */
#pragma once

#include "postgres/connection.h"
#include "source/mapping.h"
#include "source/source.h"

/* What the table and the source's position can tell. */
enum standing {
    STANDING_PENDING,
    STANDING_NOT_DUE, /* it is untouched, and something else in `pending` leaves it out */
    STANDING_SENT,
    STANDING_SETTLED, /* sent or dead-lettered */
    STANDING_DEAD,
    STANDING_UNCONFIRMED, /* any of those */
    STANDING_UNSELECTED,  /* none of those */
};

struct lookup {
    struct arena *arena;
    struct pg *pg;
    const struct mapping *mapping;
    struct stored_position position;

    /* The source's kind sets these. */
    const char *standing_sql;
    const char *order_sql; /* the whole clause for the order of sending; NULL if no column tells it */

    PGresult *page;
    int next_row;
    bool is_selecting;
};

/* The config's claim_timeout bounds each step. The transaction is read-only, and locks no row. */
struct lookup *lookup_open(const struct outbox_config *config, const char *purpose,
                           struct stored_position position, struct error *err);
void lookup_free(struct lookup *lookup);
DEFINE_SCOPED_STRUCT(lookup)

/* The rows that lookup_next() gives from now on. Both are SQL over the table. */
bool lookup_select(struct lookup *lookup, const char *condition, const char *order_sql, struct error *err);

bool lookup_count(struct lookup *lookup, const char *condition, int64_t *count, struct error *err);

/* Fills the batch, which stays empty at the end. `standings` lies beside its events. */
bool lookup_next(struct lookup *lookup, struct batch *batch, enum standing **standings, struct error *err);

/* Conditions for the rows with that row id, and with that event id. NULL if no row can have it. */
const char *lookup_row_id_sql(struct lookup *lookup, const char *id);
const char *lookup_event_id_sql(struct lookup *lookup, const char *id);

/* For a kind that sends in the order of an integer id; otherwise NULL. */
const char *lookup_order_of_ids(const struct lookup *lookup);
