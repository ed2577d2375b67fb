#include "wal/milestones.h"

#include <stdbool.h>
#include <string.h>

static void forget_reached(struct milestones *milestones, uint64_t confirmed)
{
    size_t reached = 0;
    while (reached < milestones->count && milestones->unreached[reached].end <= confirmed)
        reached++;
    milestones->count -= reached;
    memmove(milestones->unreached, milestones->unreached + reached,
            milestones->count * sizeof(struct milestone));
}

usec_t milestones_lag(struct milestones *milestones, uint64_t end, uint64_t confirmed, usec_t now)
{
    forget_reached(milestones, confirmed);
    size_t count = milestones->count;
    usec_t lag = count > 0 ? now - milestones->unreached[0].time : 0;
    bool is_due = count == 0 || now - milestones->unreached[count - 1].time >= lag / MILESTONES_PER_LAG;
    if (is_due && count < MILESTONES_KEPT)
        milestones->unreached[milestones->count++] = (struct milestone){ end, now };
    return lag;
}
