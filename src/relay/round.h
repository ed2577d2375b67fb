#pragma once

#include "relay/state.h"

/* One claim, from its plan to its end. `next_round` is 0 if another should follow at once. */
bool round_run(struct relay *relay, usec_t *next_round, struct error *err);
