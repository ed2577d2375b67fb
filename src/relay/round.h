#pragma once

#include "relay/state.h"

/* One claim: claim, publish, settle. Sets `more` if the next should follow at once. */
bool round_run(struct relay *relay, bool *more, struct error *err);
