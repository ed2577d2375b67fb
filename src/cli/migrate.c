#include "cli/commands.h"
#include "config/config.h"
#include "postgres/schema.h"

/* Long enough to wait for another `migrate`. */
#define MIGRATE_TIMEOUT (600 * SECOND)

/* The SQL function behind a flag, or NULL if the flag grants nothing. */
static const char *granting_function(const struct property *flag)
{
    if (strcmp(flag->name, "grant") == 0)
        return "outboxd.grant_use";
    return strcmp(flag->name, "grant-relay") == 0 ? "outboxd.grant_relay" : NULL;
}

/* An E'' literal reads the same whatever standard_conforming_strings is. */
static void print_literal(const char *text)
{
    fputs(strchr(text, '\\') ? "E'" : "'", stdout);
    for (; *text; text++) {
        if (*text == '\'' || *text == '\\')
            putchar(*text);
        putchar(*text);
    }
    putchar('\'');
}

static int print_sql(const struct invocation *invocation)
{
    scoped(char) sql = schema_migration_sql();
    printf(
        "-- Brings the schema \"outboxd\" to version %d, from any earlier one or none. Safe to repeat.\n%s",
        schema_latest(), sql);
    array_foreach(flag, invocation->given, invocation->given_count)
        if (granting_function(flag)) {
            printf("SELECT %s(", granting_function(flag));
            print_literal(flag->value);
            puts(");");
        }
    return EXIT_SUCCESS;
}

static bool grant(struct pg *pg, const struct invocation *invocation, struct error *err)
{
    array_foreach(flag, invocation->given, invocation->given_count) {
        if (!granting_function(flag))
            continue;
        scoped(char) sql = text_format("SELECT %s($1)", granting_function(flag));
        if (!pg_execute(pg, sql, PARAMS(param_text(flag->value)), err)) {
            error_disclose(err);
            return error_wrap(err, "--%s", flag->name);
        }
    }
    return true;
}

static bool upgrade(struct pg *pg, int *before, struct error *err)
{
    /* The migration takes this lock too. Having it first makes `before` true. */
    pg_queue(pg, "SELECT pg_catalog.pg_advisory_xact_lock(" SCHEMA_LOCK ")", NULL);
    if (!schema_find(pg, before, err))
        return false;
    if (*before >= schema_latest())
        return schema_check_version(*before, err);
    scoped(char) sql = schema_migration_sql();
    if (pg_execute(pg, sql, NULL, err))
        return true;
    error_disclose(err);
    scoped_struct(arena) arena = arena_new();
    if (*before == SCHEMA_ABSENT && pg_error_is(err, SQLSTATE_NO_PRIVILEGE))
        error_hint(err, "have the database's owner run: CREATE SCHEMA outboxd AUTHORIZATION %s",
                   pg_quote_name(pg, arena, PQuser(pg->conn)));
    return false;
}

static bool migrate(struct properties keywords, const struct invocation *invocation, struct error *err)
{
    struct pg_options options = { .keywords = keywords, .purpose = "migrate", .timeout = MIGRATE_TIMEOUT };
    scoped_struct(pg) pg = pg_connect(&options, err);
    if (!pg)
        return false;
    scoped(char) name = text_printable(slice_of(PQdb(pg->conn)));
    int before;
    pg_begin(pg);
    if (!upgrade(pg, &before, err) || !grant(pg, invocation, err) || !pg_commit(pg, err))
        return error_wrap(err, "%s", name);

    if (before == SCHEMA_ABSENT)
        printf("%s: installed version %d\n", name, schema_latest());
    else if (before < schema_latest())
        printf("%s: upgraded from version %d to %d\n", name, before, schema_latest());
    else
        printf("%s: already at version %d\n", name, before);
    array_foreach(flag, invocation->given, invocation->given_count)
        if (granting_function(flag)) {
            scoped(char) role = text_printable(slice_of(flag->value));
            printf("%s: granted to %s\n", name, role);
        }
    return true;
}

static int run(const struct invocation *invocation)
{
    if (command_flag(invocation, "print"))
        return print_sql(invocation);
    int status = EXIT_SUCCESS;
    scoped_struct(config) config = command_config(invocation, &status);
    if (!config)
        return status;

    struct database_configs databases = config_databases(config->arena, config);
    array_foreach(database, databases.items, databases.count) {
        struct error err;
        if (!migrate(database->postgres, invocation, &err))
            status = command_fail(&err);
    }
    return status;
}

const struct command migrate_command = {
    .name = "migrate",
    .summary = "Install or upgrade the SQL for inboxes, escrow and sagas",
    .flags = {
        { "print", 0, NULL, "Write the SQL for another migration tool, and connect to nothing" },
        { "grant", 0, "ROLE", "Let an application's role use the functions and views" },
        { "grant-relay", 0, "ROLE", "Let a daemon's role, if it is not the owner, do the daemon's work too" },
    },
    .flags_repeat = true,
    .run = run,
};
