/* The publication, which decides what the server puts into a slot's stream. */
#pragma once

#include "postgres/table.h"

bool publication_find(struct pg *pg, const struct outbox_config *config, bool *exists, struct error *err);

bool publication_create(struct pg *pg, const struct outbox_config *config, const struct table *table,
                        struct error *err);

/* Fails unless every insert into the table, its partitions and its children is published, whole. */
bool publication_check(struct pg *pg, const struct outbox_config *config, const struct table *table,
                       struct error *err);
