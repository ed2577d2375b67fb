#include "wal/lag.h"

#include "unit.h"

#define STEP (2 * SECOND)

/* The log grows by a byte each microsecond, so a position is also the time at which it was written. */
static usec_t lag_at(struct lag_samples *samples, usec_t now, usec_t confirmed)
{
    return lag_measure(samples, (uint64_t)now, (uint64_t)confirmed, now);
}

TEST(slot_that_keeps_up_with_a_busy_log_has_no_lag)
{
    struct lag_samples samples = { 0 };
    for (usec_t now = STEP; now < HOUR; now += STEP)
        ck_assert_int_eq(lag_at(&samples, now, now - STEP / 10), 0);
}

TEST(slot_that_moves_and_stays_behind_has_a_steady_lag)
{
    struct lag_samples samples = { 0 };
    for (usec_t now = HOUR; now < 4 * HOUR; now += STEP) {
        usec_t lag = lag_at(&samples, now, now - HOUR);
        ck_assert(lag <= HOUR && (now < 2 * HOUR || lag >= HOUR - HOUR / SAMPLES_PER_LAG - 2 * STEP));
    }
}

TEST(lag_of_a_long_stall_is_exact_and_ends_with_it)
{
    struct lag_samples samples = { 0 };
    for (usec_t now = STEP; now < 30 * DAY; now += MINUTE)
        ck_assert_int_eq(lag_at(&samples, now, 0), now - STEP);
    ck_assert_int_eq(lag_at(&samples, 30 * DAY, 30 * DAY), 0);
}
