#include "postgres/schema.h"

/* A migration's version is its place here, from 1. */
static const struct migration {
    const char *name;
    const char *sql;
} migrations[] = {
#include "migrations.inc"
};

/*
 * The catalog is read as a table, since its cache may not yet know what
 * the lock's last holder made. CREATE SCHEMA IF NOT EXISTS would need a privilege even where it does exist.
 */
#define PROLOGUE                                                                                         \
    "DO $outboxd$\n"                                                                                     \
    "DECLARE\n"                                                                                          \
    "    latest CONSTANT int := %d;\n"                                                                   \
    "    callers_path text := pg_catalog.current_setting('search_path');\n"                              \
    "    installed int;\n"                                                                               \
    "BEGIN\n"                                                                                            \
    "PERFORM pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true);\n"                       \
    "PERFORM pg_advisory_xact_lock(" SCHEMA_LOCK ");\n"                                                  \
    "IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'outboxd') THEN\n"                          \
    "    CREATE SCHEMA outboxd;\n"                                                                       \
    "END IF;\n"                                                                                          \
    "IF NOT EXISTS (SELECT FROM pg_tables WHERE schemaname = 'outboxd' AND tablename = 'migrations') "   \
    "THEN\n"                                                                                             \
    "    CREATE TABLE outboxd.migrations (\n"                                                            \
    "        version int PRIMARY KEY, name text NOT NULL, applied_at timestamptz NOT NULL DEFAULT now()" \
    ");\n"                                                                                               \
    "END IF;\n"                                                                                          \
    "SELECT coalesce(max(version), 0) INTO installed FROM outboxd.migrations;\n"                         \
    "IF installed > latest THEN\n"                                                                       \
    "    RAISE 'the schema \"outboxd\" is at version %%, newer than the %% that this outboxd knows',\n"  \
    "          installed, latest;\n"                                                                     \
    "END IF;\n"

#define STEP                                                   \
    "\nIF installed < %1$zu THEN EXECUTE $migration$\n"        \
    "%3$s"                                                     \
    "$migration$;\n"                                           \
    "INSERT INTO outboxd.migrations VALUES (%1$zu, '%2$s');\n" \
    "END IF;\n"

#define EPILOGUE                                                       \
    "\nIF installed < latest THEN\n"                                   \
    "    REVOKE ALL ON ALL FUNCTIONS IN SCHEMA outboxd FROM PUBLIC;\n" \
    "END IF;\n"                                                        \
    "PERFORM set_config('search_path', callers_path, true);\n"         \
    "END $outboxd$;\n"

int schema_latest(void)
{
    return (int)LENGTH(migrations);
}

char *schema_migration_sql(void)
{
    struct writer writer;
    FILE *out = writer_open(&writer);
    fprintf(out, PROLOGUE, schema_latest());
    for (size_t i = 0; i < LENGTH(migrations); i++)
        fprintf(out, STEP, i + 1, migrations[i].name, migrations[i].sql);
    fputs(EPILOGUE, out);
    return writer_close(&writer);
}

bool schema_hint_at_grant(const struct pg *pg, struct error *err)
{
    return error_hint(err,
                      "have the schema's owner run the SQL from: outboxd migrate --print --grant-relay %s",
                      PQuser(pg->conn));
}

bool schema_find(struct pg *pg, int *version, struct error *err)
{
    *version = SCHEMA_ABSENT;
    scoped(PGresult) table = pg_query(
        pg, "SELECT FROM pg_catalog.pg_tables WHERE schemaname = 'outboxd' AND tablename = 'migrations'",
        NULL, err);
    if (!table || PQntuples(table) == 0)
        return table != NULL;
    scoped(PGresult) newest = pg_query(pg, "SELECT max(version) FROM outboxd.migrations", NULL, err);
    if (!newest && err->kind == FAULT_OUTBOX)
        schema_hint_at_grant(pg, err);
    if (!newest)
        return error_wrap(err, "reading the version of the schema \"outboxd\"");
    *version = (int)result_int(newest, 0, 0);
    return true;
}

bool schema_check_version(int version, struct error *err)
{
    if (version == schema_latest())
        return true;
    if (version == SCHEMA_ABSENT)
        error_set(err, FAULT_OUTBOX, "the schema \"outboxd\" is not installed");
    else
        error_set(err, FAULT_OUTBOX,
                  "the schema \"outboxd\" is at version %d, %s than the %d that this outboxd knows", version,
                  version > schema_latest() ? "newer" : "older", schema_latest());
    return error_hint(err, version > schema_latest() ? "upgrade outboxd" : "run: outboxd migrate");
}
