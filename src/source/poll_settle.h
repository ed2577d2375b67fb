#pragma once

#include "source/poll.h"

/* Builds the statements for `sent` and `dead`, and tries them on no rows. */
bool poll_prepare_settle(struct poller *poller, struct error *err);

bool poll_settle(struct source *source, struct batch *batch, struct error *err);
