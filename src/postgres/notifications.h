/* For a connection that has said LISTEN. */
#pragma once

#include "postgres/connection.h"

/* Discards those that have been read, and says whether there were any. */
bool pg_take_notifications(struct pg *pg);

/* Sleeps until one comes, the deadline, or a request to stop. */
bool pg_await_notification(struct pg *pg, usec_t deadline, bool *notified, struct error *err);
