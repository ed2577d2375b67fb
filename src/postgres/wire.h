/* A bare libpq connection: opening it, and waiting for what it brings. */
#pragma once

#include "base/stop.h"
#include "config/config.h"
#include "postgres/errors.h"
#include "postgres/values.h"

#define NAME_LOOKUP_TIME (30 * SECOND) /* the resolver's default: three servers, twice, for five seconds */

DEFINE_SCOPED(PGconn, PQfinish)

struct pg_options {
    struct properties keywords;
    const char *purpose; /* shown in pg_stat_activity */
    enum pooling pooled;
    struct setting time_zone; /* UTC when absent */
    usec_t timeout;
    const struct stop *stop;
    struct pg *lent;     /* what pg_connect() gives in place of a new connection; or NULL */
    bool keeps_settings; /* for the application's code: only the timeouts differ from the database's own */
    bool only_reads;     /* it needs the primary, and no right to write there */
    bool is_hasty;       /* gives each host the least time to answer */
    bool replication;    /* for pg_dial() alone */
};

/* Those of the connection that relays an outbox. */
struct pg_options pg_options_for(const struct outbox_config *outbox, const struct stop *stop);

/* The connection may have failed. It is NULL if not even a password could be had. */
PGconn *pg_dial(const struct pg_options *options, struct error *err);
PGconn *pg_dial_with(const struct pg_options *options, struct properties overrides, struct error *err);

/* What libpq took for a keyword, from wherever; empty if nothing. */
const char *pg_dialled(PGconn *conn, struct arena *arena, const char *keyword);

/* The most time that connecting can take, unless the keywords give it for ever. */
usec_t pg_longest_dial(struct properties keywords);

/* Writes and reads until PQgetResult() would not block. */
bool pg_await(PGconn *conn, const struct stop *stop, usec_t deadline, struct error *err);

/* One statement, on a connection that is not in pipeline mode. After a failure it is only good for closing.
 */
PGresult *pg_ask(PGconn *conn, const struct pg_options *options, const char *sql, struct error *err);
