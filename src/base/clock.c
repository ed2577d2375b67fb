#include "base/clock.h"

#include <limits.h>
#include <stdio.h>
#include <sys/param.h>
#include <time.h>

static usec_t read_clock(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * SECOND + time.tv_nsec / 1000;
}

usec_t clock_now(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

usec_t clock_wall(void)
{
    return read_clock(CLOCK_REALTIME);
}

int clock_ms_until(usec_t deadline)
{
    usec_t left = deadline - clock_now();
    return left <= 0 ? 0 : (int)MIN((left - 1) / MILLISECOND + 1, INT_MAX);
}

struct timestamp clock_format(usec_t wall)
{
    struct timestamp stamp;
    struct tm parts;
    time_t seconds = wall / SECOND;
    size_t length = strftime(stamp.text, sizeof stamp.text, "%FT%T", gmtime_r(&seconds, &parts));
    snprintf(stamp.text + length, sizeof stamp.text - length, ".%03dZ", (int)(wall % SECOND / MILLISECOND));
    return stamp;
}
