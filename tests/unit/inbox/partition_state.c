#include "inbox/partition_state.h"

#include <sys/param.h>

#include "unit.h"

static const struct retry_config retry = { 3, SECOND, MINUTE };

TEST(halving_finds_the_bad_record_wherever_it_is)
{
    for (size_t bad = 0; bad < 1000; bad++) {
        struct partition_state state = { 0 };
        size_t first = 0;
        for (unsigned batches = 0;; batches++) {
            ck_assert_uint_le(batches, 12);
            size_t count = MIN(partition_allowance(&state), 1000 - first);
            if (bad >= first + count) {
                partition_pass(&state, count);
                first += count;
            } else if (count > 1) {
                partition_suspect(&state, count);
            } else {
                break;
            }
        }
        ck_assert_uint_eq(first, bad);
    }
}

TEST(only_a_records_own_fault_counts_against_it)
{
    struct partition_state state = { 0 };
    unsigned jitter = 1;
    const enum fault kinds[] = { FAULT_OUTAGE, FAULT_ROW, FAULT_OUTBOX };
    array_foreach(kind, kinds, LENGTH(kinds))
        partition_hold(&state, &(struct error){ .kind = *kind }, &retry, 0, &jitter);
    ck_assert_uint_eq(state.attempts, 1);
    ck_assert_int_ge(state.due, 3 * SECOND);
    partition_pass(&state, 1);
    ck_assert(!state.attempts && !state.due && partition_allowance(&state) == SIZE_MAX);
}

TEST(the_pace_follows_the_handler)
{
    ck_assert_uint_eq(pace_next(32, 1000, 32, MILLISECOND, SECOND), 128);
    ck_assert_uint_eq(pace_next(512, 1000, 512, MILLISECOND, SECOND), 1000);
    ck_assert_uint_eq(pace_next(1000, 1000, 1, MILLISECOND, SECOND), 1000);
    ck_assert_uint_eq(pace_next(1000, 1000, 1000, 10 * SECOND, SECOND), 100);
    ck_assert_uint_eq(pace_next(1000, 1000, 1, 10 * SECOND, SECOND), 1);
}
