/* What only the server itself can say of a new connection: a pooler or a proxy may be in the way. */
#pragma once

#include "postgres/wire.h"

/*
 * Finds the writable server. libpq believes what it is told at login, and a pooler tells every client what
 * its first server said, however long ago. Where no host is writable and libpq accepts one all the same, it
 * gives that one: its errors will say why.
 */
PGconn *primary_dial(const struct pg_options *options, struct error *err);

/*
 * Tells a session from a transaction pooler. A pooler hands out a process id of its own making, but so do
 * some proxies that give each client a backend of its own. To take a session for a pooler costs features, and
 * the other mistake breaks promises, so a session has to be proved.
 *
 * For a connection that has set nothing yet. It may open a second one for a moment.
 */
bool pooling_detect(PGconn *conn, const struct pg_options *options, usec_t dialled_at, bool *pooled,
                    struct error *err);
