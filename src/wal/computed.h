/* Sends decoded rows back to PostgreSQL, which computes their records with the very SQL that polling uses. */
#pragma once

#include "wal/offer.h"

/* It may cut the batch short. Call it inside a transaction. */
bool computed_records(struct pg *pg, const struct offer *offer, struct error *err);

/* The row as JSON, in the batch's memory. */
bool computed_whole_row(struct pg *pg, const struct offer *offer, struct event *event, struct slice *json,
                        struct error *err);

/* Tries the SQL on no rows. */
bool computed_try(struct pg *pg, const struct shape *shape, struct error *err);
