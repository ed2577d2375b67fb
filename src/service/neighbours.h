/*
 * An outbox works with the config that it was started with, and so with that one's list of the others that
 * poll its table. Only the server can say who those are: it may be a partition's parent, or have another
 * spelling.
 */
#pragma once

#include "base/stop.h"
#include "config/config.h"

/* Until this has run, an outbox of `new` cannot be compared with its forerunner. */
void neighbours_carry_over(const struct config *old, struct config *new);

/* Has each outbox count as changed whose neighbour comes, goes or takes other rows. It may wait for servers.
 */
void neighbours_note_changes(const struct config *old, struct config *new, const struct stop *stop);
