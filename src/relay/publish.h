#pragma once

#include "relay/state.h"

/* Sends the pending events, and the dead letters that are due. Fails only if the source does. */
bool publish(struct relay *relay, struct batch *batch, usec_t deadline, struct error *err);
