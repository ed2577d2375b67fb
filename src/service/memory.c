#include "service/memory.h"

#include <malloc.h>

#include "base/clock.h"

#define TRIM_INTERVAL (5 * SECOND)

enum {
    MOST_SLACK = 1 << 20,
    SMALLEST_MAPPING = 4 << 20,
};

/* Both would grow with the largest block so far, and malloc_trim() leaves the end of a thread's heap. */
void memory_limit_slack(void)
{
    mallopt(M_TRIM_THRESHOLD, MOST_SLACK);
    mallopt(M_MMAP_THRESHOLD, SMALLEST_MAPPING);
}

void memory_give_back(void)
{
    static usec_t next_trim;
    if (clock_now() < next_trim)
        return;
    next_trim = clock_now() + TRIM_INTERVAL;
    malloc_trim(0);
}
