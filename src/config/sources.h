/* What `source: poll` and `source: wal` each need, and what they have no use for. */
#pragma once

#include "config/bind.h"

/* Also names the slot and the publication, so the outbox must have its own name by now. */
bool finish_source(const struct binding *binding, struct outbox_config *outbox);
