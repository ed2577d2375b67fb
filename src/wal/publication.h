/* The publication, which decides what the server puts into a slot's stream. */
#pragma once

#include "postgres/table.h"

/*
 * SQL for whether `p`, a row of pg_publication, has the table with that oid. pg_publication_tables would lock
 * every table that is published, and so wait for a migration of any.
 */
const char *publication_has_sql(const struct pg *pg, struct arena *arena, const char *oid);

bool publication_find(struct pg *pg, const struct outbox_config *config, bool *exists, struct error *err);

bool publication_create(struct pg *pg, const struct outbox_config *config, const struct table *table,
                        struct error *err);

/* Fails unless every insert into the table, its partitions and its children is published, whole. */
bool publication_check(struct pg *pg, const struct outbox_config *config, const struct table *table,
                       struct error *err);
