#include "relay/sizing.h"

#include "unit.h"

static const struct outbox_config usual = { .batch_size = 1000,
                                            .largest_batch = 6500,
                                            .batch_bytes = 8 << 20,
                                            .claim_timeout = 10 * SECOND,
                                            .lanes = 1 };

/* Under a backlog without end. */
static size_t rows_in_the_end(struct outbox_config config, size_t row_bytes, usec_t row_time)
{
    struct claim_size size = claim_size_at_first(&config);
    for (int round = 0; round < 10; round++)
        claim_size_follow_round(&size, &config, size.rows, size.rows * row_bytes,
                                (usec_t)size.rows * row_time);
    return size.rows;
}

TEST(a_batch_grows_as_far_as_time_and_memory_allow)
{
    ck_assert_uint_eq(rows_in_the_end(usual, 200, 10), 6500);
    ck_assert_uint_eq(rows_in_the_end(usual, 1024, 10), 2048);
    ck_assert_uint_eq(rows_in_the_end(usual, 200, 250), 2000);
    ck_assert_uint_eq(rows_in_the_end(usual, 200, 5000), 1000);
}

TEST(a_given_size_stays_and_lanes_share_the_growth)
{
    struct outbox_config given = usual;
    given.largest_batch = given.batch_size;
    ck_assert_uint_eq(rows_in_the_end(given, 200, 10), 1000);
    struct outbox_config laned = usual;
    laned.lanes = 2;
    ck_assert_uint_eq(rows_in_the_end(laned, 200, 10), 3250);
}

TEST(a_round_that_settles_little_ends_the_growth)
{
    struct claim_size size = { 6500, usual.batch_bytes };
    claim_size_follow_round(&size, &usual, 3, 6500 * 200UL, MILLISECOND);
    ck_assert_uint_eq(size.rows, 1000);
}
