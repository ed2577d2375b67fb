/* The schema "outboxd", of the inbox, escrow and sagas. Its migrations are built in from sql/migrations. */
#pragma once

#include "postgres/connection.h"

/* The key of the advisory lock under which the schema changes: "outboxd" in ASCII. */
#define SCHEMA_LOCK "x'6f7574626f7864'::bigint"

enum {
    SCHEMA_ABSENT = 0,
};

/* The version that this binary installs, and the only one whose functions it calls. */
int schema_latest(void);

/* One statement that applies what is missing, all or nothing. Any number may run at once. Free it. */
char *schema_migration_sql(void);

/* Says how this connection's role gets the rights of a daemon. Returns false. */
bool schema_hint_at_grant(const struct pg *pg, struct error *err);

/* Gives SCHEMA_ABSENT where there is none, which needs no privilege. */
bool schema_find(struct pg *pg, int *version, struct error *err);

/* Fails with FAULT_OUTBOX, saying what to do, unless `version` is the latest. */
bool schema_check_version(int version, struct error *err);
