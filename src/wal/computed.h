/* Sends decoded rows back to PostgreSQL, which computes their records with the very SQL that polling uses. */
#pragma once

#include "wal/offer.h"

/* It may cut the batch short. Call it inside a transaction. */
bool computed_records(struct pg *pg, const struct offer *offer, struct error *err);

/* The row as JSON, which lasts as long as the batch. Null on an error. */
struct slice computed_whole_row(struct pg *pg, const struct offer *offer, struct event *event,
                                struct error *err);

/* Tries the SQL on no rows. */
bool computed_try(struct pg *pg, const struct shape *shape, struct error *err);
