#include "deadletter/quota.h"

#include <stdlib.h>

#include "unit.h"

SEEDED_TEST(no_minute_sees_more_letters_than_allowed, 30)
{
    enum {
        LIMIT = 7,
        LETTERS = 200
    };
    unsigned state = seed;
    struct quota quota = { .per_minute = LIMIT };
    usec_t written_at[LETTERS];
    usec_t now = 0;
    for (int count = 0; count < LETTERS; now += rand_r(&state) % (3 * SECOND))
        if (quota_left(&quota, now) > 0) {
            quota_spend(&quota, 1, now);
            written_at[count++] = now;
        }
    for (int i = LIMIT; i < LETTERS; i++) {
        ck_assert_int_ge(written_at[i] - written_at[i - LIMIT], MINUTE);
        ck_assert_int_le(written_at[i] - written_at[i - LIMIT], MINUTE + 25 * SECOND);
    }
}
