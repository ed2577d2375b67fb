/* Mistakes in the config that only the rows show. Finding them at the start spares each row a dead letter. */
#pragma once

#include "source/mapping.h"

/* Looks at some of the rows that a first run would send. Call it inside a transaction. */
bool sample_check(struct pg *pg, const struct mapping *mapping, struct error *err);
