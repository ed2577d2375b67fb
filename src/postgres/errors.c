#include "postgres/errors.h"

#include <ctype.h>

#include "base/text.h"
#include "postgres/redaction.h"

/*
 * FAULT_OUTAGE for the server's troubles, FAULT_OUTBOX for SQL that cannot work on any row, and FAULT_ROW
 * for the rest, since a function or trigger may raise any code that it likes.
 */
static enum fault fault_of(const char *sqlstate)
{
    static const struct {
        const char *prefix;
        enum fault kind;
    } classes[] = {
        { "08", FAULT_OUTAGE },    /* connection */
        { "25", FAULT_OUTAGE },    /* transaction state: read-only, timed out */
        { "28", FAULT_OUTAGE },    /* authorisation */
        { "40", FAULT_OUTAGE },    /* deadlock, serialisation */
        { "53", FAULT_OUTAGE },    /* disk, memory */
        { "55006", FAULT_OUTAGE }, /* object in use */
        { "55P03", FAULT_OUTAGE }, /* lock not available */
        { "57", FAULT_OUTAGE },    /* cancelled, shutting down */
        { "58", FAULT_OUTAGE },    /* I/O */
        { "72", FAULT_OUTAGE },    /* snapshot too old */
        { "XX", FAULT_OUTAGE },    /* internal */
        { "HV", FAULT_OUTAGE },    /* a foreign table's server */
        { "2200H", FAULT_OUTBOX }, /* a sequence has run out */
        { "55", FAULT_OUTBOX },    /* an object's state, such as a view that is not populated */
        { "3F", FAULT_OUTBOX },    /* no such schema */
        { "42", FAULT_OUTBOX },    /* syntax, names, privileges */
    };
    array_foreach(class, classes, LENGTH(classes))
        if (text_starts_with(sqlstate, class->prefix))
            return class->kind;
    return FAULT_ROW;
}

/* libpq's own messages span lines, and are indented with tabs. */
static bool set_on_one_line(struct error *err, const char *message)
{
    error_set(err, FAULT_OUTAGE, "%s", message);
    char *to = err->message;
    for (const char *from = to; *from; from++)
        if (!isspace((unsigned char)*from))
            *to++ = *from;
        else if (from[1] && !isspace((unsigned char)from[1]))
            *to++ = ' ';
    *to = '\0';
    return false;
}

/* The codes for a large object that is missing or may not be read are those for any object of the catalog. */
static void explain_large_object(struct error *err, const PGresult *result)
{
    if (strcmp(PQresultErrorField(result, PG_DIAG_SOURCE_FUNCTION) ?: "", "inv_open") != 0)
        return;
    if (pg_error_is(err, SQLSTATE_UNDEFINED_OBJECT))
        err->kind = FAULT_ROW;
    else if (pg_error_is(err, SQLSTATE_NO_PRIVILEGE))
        error_hint(err, "a large object belongs to the role that wrote it: GRANT that role to the relay's");
}

bool pg_error_from_result(struct error *err, const PGresult *result)
{
    const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    if (!sqlstate)
        return set_on_one_line(err, PQresultErrorMessage(result));

    /* DETAIL and CONTEXT are left out: they quote the row. */
    error_set(err, fault_of(sqlstate), "%s", PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY) ?: "");
    text_copy(err->sqlstate, sizeof err->sqlstate, sqlstate);
    error_hint(err, "%s", PQresultErrorField(result, PG_DIAG_MESSAGE_HINT) ?: "");
    pg_redact(err, result);
    explain_large_object(err, result);
    return false;
}

bool pg_error_from_connection(struct error *err, const PGconn *conn)
{
    return set_on_one_line(err, PQerrorMessage(conn));
}

bool pg_error_is(const struct error *err, const char *sqlstate)
{
    return strcmp(err->sqlstate, sqlstate) == 0;
}
