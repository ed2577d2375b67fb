/* The order in which claims take rows. */
#pragma once

#include "poll/poll.h"

/* Sets the poller's `order`, `order_sql` and `order_has_ties`. */
bool order_choose(struct poller *poller, struct error *err);
