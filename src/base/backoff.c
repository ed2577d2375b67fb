#include "base/backoff.h"

#include <stdlib.h>
#include <sys/param.h>

usec_t backoff_delay(usec_t initial, usec_t max, unsigned failures, unsigned *seed)
{
    usec_t delay = initial;
    for (unsigned i = 1; i < failures && delay < max; i++)
        delay *= 2;
    delay = MIN(delay, max);
    return delay - delay / 4 * (rand_r(seed) % 1000) / 1000;
}
