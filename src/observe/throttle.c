#include "observe/throttle.h"

#include "base/memory.h"

static struct allowance *allowance_for(struct throttle *throttle, const char *format)
{
    struct allowance *stalest = throttle->allowances;
    array_foreach(allowance, throttle->allowances, FORMATS_TRACKED) {
        if (allowance->format == format)
            return allowance;
        if (allowance->until < stalest->until)
            stalest = allowance;
    }
    *stalest = (struct allowance){ .format = format };
    return stalest;
}

bool throttle_allows(struct throttle *throttle, const char *format, usec_t now, unsigned *left_out)
{
    struct allowance *allowance = allowance_for(throttle, format);
    *left_out = 0;
    if (now >= allowance->until) {
        *left_out = allowance->left_out;
        *allowance = (struct allowance){ .format = format, .until = now + MINUTE };
    }
    if (allowance->used++ < LINES_PER_MINUTE)
        return true;
    allowance->left_out++;
    return false;
}
