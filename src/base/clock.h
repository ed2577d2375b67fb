#pragma once

#include <stdint.h>

/* A duration, or a point on the monotonic clock, in microseconds. */
typedef int64_t usec_t;

#define MILLISECOND ((usec_t)1000)
#define SECOND (1000 * MILLISECOND)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)
#define NEVER INT64_MAX

usec_t clock_now(void);

/* Microseconds since 1970. */
usec_t clock_wall(void);

/* What is left until the deadline, rounded up, for poll() and librdkafka; 0 once it has passed. */
int clock_ms_until(usec_t deadline);

struct timestamp {
    char text[40];
};

/* RFC 3339 in UTC, to the millisecond. */
struct timestamp clock_format(usec_t wall);
