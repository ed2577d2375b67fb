/* Times without a zone: whether the config's SQL depends on theirs, and whether that is known. */
#pragma once

#include "postgres/table.h"

/* Whether the session is in another zone than UTC, so that records have to be taken back there. */
bool zone_is_local(const struct outbox_config *config);

bool type_is_zoneless(Oid type);

/* Whether it compares, assigns or casts between a time with a zone and one without. */
bool zone_matters_to(const struct table *table, const char *sql);

/* The zone of the application's sessions, or NULL if that is UTC all year. Call it inside a transaction. */
bool zone_of_database(struct pg *pg, struct arena *arena, const char **zone, struct error *err);

/* Fails if the config's SQL would have to guess a zone. Call it inside a transaction. */
bool zone_check(struct pg *pg, const struct table *table, const struct outbox_config *config,
                struct error *err);

/* The error for that. Returns false. */
bool zone_refuse(const char *where, const char *what, const char *zone, struct error *err);
