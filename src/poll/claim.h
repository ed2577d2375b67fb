#pragma once

#include "poll/poll.h"

/* Tries the claim's SQL, on no rows. */
bool poll_prepare_claim(struct poller *poller, struct error *err);

bool poll_claim(struct source *source, const struct claim *claim, struct batch *batch, struct error *err);
