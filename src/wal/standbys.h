/* How the server's standbys bear on a slot's reader. */
#pragma once

#include "postgres/connection.h"

/* Fails if the server would count this client's reports as those of a synchronous standby. */
bool standbys_check_not_among(struct pg *pg, struct error *err);

/* Fails, as an outage, if the server holds the slot's stream back for a standby that is away. */
bool standbys_check_none_awaited(struct pg *pg, const char *slot, struct error *err);
