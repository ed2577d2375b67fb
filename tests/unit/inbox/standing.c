#include "inbox/standing.h"

#include <sys/param.h>

#include "unit.h"

static const struct retry_config retry = { 3, SECOND, MINUTE };

TEST(halving_finds_the_bad_record_wherever_it_is)
{
    for (size_t bad = 0; bad < 1000; bad++) {
        struct standing standing = { 0 };
        size_t first = 0;
        for (unsigned batches = 0;; batches++) {
            ck_assert_uint_le(batches, 12);
            size_t count = MIN(standing_allowance(&standing), 1000 - first);
            if (bad >= first + count) {
                standing_pass(&standing, count);
                first += count;
            } else if (count > 1) {
                standing_suspect(&standing, count);
            } else {
                break;
            }
        }
        ck_assert_uint_eq(first, bad);
    }
}

TEST(only_a_records_own_fault_counts_against_it)
{
    struct standing standing = { 0 };
    unsigned jitter = 1;
    const enum fault kinds[] = { FAULT_OUTAGE, FAULT_ROW, FAULT_OUTBOX };
    array_foreach(kind, kinds, LENGTH(kinds))
        standing_hold(&standing, &(struct error){ .kind = *kind }, &retry, 0, &jitter);
    ck_assert_uint_eq(standing.attempts, 1);
    ck_assert_int_ge(standing.due, 3 * SECOND);
    standing_pass(&standing, 1);
    ck_assert(!standing.attempts && !standing.due && standing_allowance(&standing) == SIZE_MAX);
}

TEST(the_pace_follows_the_handler)
{
    ck_assert_uint_eq(pace_next(32, 1000, 32, MILLISECOND, SECOND), 128);
    ck_assert_uint_eq(pace_next(512, 1000, 512, MILLISECOND, SECOND), 1000);
    ck_assert_uint_eq(pace_next(1000, 1000, 1, MILLISECOND, SECOND), 1000);
    ck_assert_uint_eq(pace_next(1000, 1000, 1000, 10 * SECOND, SECOND), 100);
    ck_assert_uint_eq(pace_next(1000, 1000, 1, 10 * SECOND, SECOND), 1);
}
