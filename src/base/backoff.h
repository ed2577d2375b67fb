#pragma once

#include "base/clock.h"

/*
 * The wait after `failures` failures in a row (at least 1): doubling from `initial` up to `max`, less up to
 * a quarter for jitter. `seed` is rand_r's, so that a test can replay a schedule.
 */
usec_t backoff_delay(usec_t initial, usec_t max, unsigned failures, unsigned *seed);
