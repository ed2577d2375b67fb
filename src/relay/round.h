#pragma once

#include "relay/state.h"

/* One claim: claim, publish, settle. Says when the next is due, or 0 if rows are waiting. */
bool round_run(struct relay *relay, usec_t *next_round, struct error *err);
