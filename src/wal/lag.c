#include "wal/lag.h"

#include <stdbool.h>
#include <string.h>

static void forget_reached(struct lag_samples *samples, uint64_t confirmed)
{
    size_t reached = 0;
    while (reached < samples->count && samples->unreached[reached].end <= confirmed)
        reached++;
    samples->count -= reached;
    memmove(samples->unreached, samples->unreached + reached, samples->count * sizeof(struct lag_sample));
}

usec_t lag_measure(struct lag_samples *samples, uint64_t end, uint64_t confirmed, usec_t now)
{
    forget_reached(samples, confirmed);
    size_t count = samples->count;
    usec_t lag = count > 0 ? now - samples->unreached[0].time : 0;
    bool is_due = count == 0 || now - samples->unreached[count - 1].time >= lag / SAMPLES_PER_LAG;
    if (is_due && count < LAG_SAMPLES_KEPT)
        samples->unreached[samples->count++] = (struct lag_sample){ end, now };
    return lag;
}
