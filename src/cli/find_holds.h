#pragma once

#include "cli/findings.h"

/* What the daemon says keeps that event back, or NULL. `daemon` is its outbox's entry in /status, or NULL. */
const char *hold_on(struct arena *arena, const struct finding *finding, const json_t *daemon);

/* The same for a row that is known to be pending, with whatever else can be found out. */
const char *why_pending(struct arena *arena, const struct finding *finding, const json_t *daemon);
