/*
 * A message is translated, and quotes a value in any way that it likes, so none is ever searched. It is shown
 * whole or not at all, by what the other fields say of where it comes from.
 */
#include "postgres/redaction.h"

#include "base/text.h"

/* The server's routines through which users' code raises any text, under any SQLSTATE. */
#define RAISE "exec_stmt_raise"
static const char *const relaying_routines[] = { RAISE, "PLy_", "plperl", "throw_tcl", "dblink", "pgfdw" };

/* A syntax error or an unknown name can be a value's too: `payload::regclass`, `to_tsquery(payload)`. */
static const char *const about_names[] = { "0A", "3D", "3F", "42" };

static const char *const never_about_values[] = {
    "08",    /* connection */
    "21",    /* more than one row */
    "22001", /* too long for its type */
    "22012", /* division by zero */
    "23",    /* constraints, whose values are in DETAIL */
    "25",    /* transaction state */
    "28",    /* authorisation */
    "40",    /* deadlock, serialisation */
    "42501", /* privilege */
    "42703", /* no such column */
    "42710", /* it exists already */
    "42809", /* another kind of object */
    "53",    /* disk, memory */
    "55",    /* locks, slots */
    "57",    /* cancelled, shutting down */
    "58",    /* I/O */
    "72",    /* snapshot too old */
    "XX001", /* corrupt data */
    "XX002", /* corrupt index */
};

/* What is said in place of the server's words. The first that fits counts. */
static const struct {
    const char *prefix;
    const char *text;
} summaries[] = {
    { "0A", "a feature is not supported" },
    { "22003", "a number is out of range" },
    { "22007", "invalid input syntax for a date or time" },
    { "22008", "a date or time is out of range" },
    { "22021", "invalid bytes for the encoding" },
    { "22023", "invalid argument for a function" },
    { "22P02", "invalid input syntax" },
    { "22P05", "a character cannot be converted" },
    { "22", "invalid data" },
    { "42601", "syntax error" },
    { "42703", "a column does not exist" },
    { "42704", "an object does not exist" },
    { "42883", "a function does not exist" },
    { "42P01", "a table does not exist" },
    { "54", "a limit of PostgreSQL is exceeded" },
    { "P0002", "a query returned no rows" },
    { "P0003", "a query returned more than one row" },
    { "P0004", "an assertion failed" },
    { "XX", "internal error" },
    { "", "PostgreSQL reports an error" },
};

static bool starts_with_any(const char *text, const char *const *prefixes, size_t count)
{
    array_foreach(prefix, prefixes, count)
        if (text_starts_with(text, *prefix))
            return true;
    return false;
}

static const char *field(const PGresult *result, int code)
{
    return PQresultErrorField(result, code) ?: "";
}

/* These statements of PL/pgSQL can run a string. Keywords are the same in every language. */
static bool may_build_sql(const char *frame)
{
    return !*frame || strstr(frame, "EXECUTE") || strstr(frame, "OPEN") || strstr(frame, "RETURN QUERY");
}

static bool may_quote_a_value(const PGresult *result, const char *sqlstate, const char *frame)
{
    if (starts_with_any(field(result, PG_DIAG_SOURCE_FUNCTION), relaying_routines, LENGTH(relaying_routines)))
        return true;
    /* It points into our own statement, where values are only ever parameters. */
    if (*field(result, PG_DIAG_STATEMENT_POSITION) && !*frame)
        return false;
    /* It points into a statement of a function. */
    if (*field(result, PG_DIAG_INTERNAL_POSITION))
        return may_build_sql(frame) || !starts_with_any(sqlstate, about_names, LENGTH(about_names));
    return !starts_with_any(sqlstate, never_about_values, LENGTH(never_about_values));
}

static const char *summary_of(const char *sqlstate)
{
    size_t i = 0;
    while (!text_starts_with(sqlstate, summaries[i].prefix))
        i++;
    return summaries[i].text;
}

void pg_redact(struct error *err, const PGresult *result)
{
    const char *context = field(result, PG_DIAG_CONTEXT);
    scoped(char) frame = must(strndup(context, strcspn(context, "\n")));
    if (!may_quote_a_value(result, err->sqlstate, frame))
        return;
    /* The innermost frame of a RAISE is a function's name and line. Any other may quote data. */
    bool is_raised = strcmp(field(result, PG_DIAG_SOURCE_FUNCTION), RAISE) == 0;
    error_withhold(err, "%s (SQLSTATE %s)", is_raised ? frame : summary_of(err->sqlstate), err->sqlstate);
    error_hint(err, "PostgreSQL's own words may quote a value, so only its log and a dead letter have them");
}
