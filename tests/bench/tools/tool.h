/* What the benchmark's programs share. Any failure ends them. */
#pragma once

#include <err.h>
#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    EXIT_USAGE = 2,
    MICROSECONDS = 1000000,
};

static inline long number_argument(const char *text)
{
    char *end;
    long number = strtol(text, &end, 10);
    if (end == text || *end)
        errx(EXIT_USAGE, "\"%s\" is not a number", text);
    return number;
}

static inline void *zeroed(long count, size_t size)
{
    void *memory = calloc((size_t)count ?: 1, size);
    if (!memory)
        err(EXIT_FAILURE, "calloc");
    return memory;
}

/* Microseconds on a clock that every process shares. */
static inline int64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * MICROSECONDS + time.tv_nsec / 1000;
}

static inline struct timespec to_timespec(int64_t microseconds)
{
    return (struct timespec){ microseconds / MICROSECONDS, microseconds % MICROSECONDS * 1000 };
}

static inline void sleep_until(int64_t moment)
{
    struct timespec time = to_timespec(moment);
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL) == EINTR)
        continue;
}

/* As a JSON array. */
static inline void print_numbers(const int64_t *numbers, long count)
{
    putchar('[');
    for (long i = 0; i < count; i++)
        printf("%s%ld", i > 0 ? "," : "", numbers[i]);
    putchar(']');
}
