/* LISTEN, and what it brings. Only the first of these waits. */
#pragma once

#include "postgres/connection.h"

bool pg_listen(struct pg *pg, const char *channel, struct error *err);

/* Takes in what has arrived on the socket. */
bool pg_read_notifications(struct pg *pg, struct error *err);

/* Drops those that have been taken in, and says whether there were any. */
bool pg_take_notifications(struct pg *pg);
