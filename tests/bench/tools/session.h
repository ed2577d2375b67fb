/* PostgreSQL for the benchmark's programs. */
#pragma once

#include <libpq-fe.h>

#include "tool.h"

static inline void check(PGconn *conn, int succeeded)
{
    if (!succeeded)
        errx(EXIT_FAILURE, "%s", PQerrorMessage(conn));
}

/* Frees the result. */
static inline void expect(PGconn *conn, PGresult *result, ExecStatusType status)
{
    check(conn, PQresultStatus(result) == status);
    PQclear(result);
}

static inline PGconn *open_session(const char *url)
{
    PGconn *conn = PQconnectdb(url);
    check(conn, PQstatus(conn) == CONNECTION_OK);
    return conn;
}

static inline void prepare(PGconn *conn, const char *name, const char *sql)
{
    expect(conn, PQprepare(conn, name, sql, 0, NULL), PGRES_COMMAND_OK);
}
