/*
 * Tells a session from a transaction pooler. A pooler hands out a process id of its own making, but so do
 * some proxies that give each client a backend of its own. To take a session for a pooler costs features, and
 * the other mistake breaks promises, so a session has to be proved.
 */
#pragma once

#include "postgres/wire.h"

/* For a connection that has set nothing yet. It may open a second one for a moment. */
bool pooling_detect(PGconn *conn, const struct pg_options *options, usec_t dialled_at, bool *pooled,
                    struct error *err);
