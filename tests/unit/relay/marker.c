#include "relay/marker.h"

#include "unit.h"

static struct batch *both_rows(void)
{
    struct batch *batch = batch_new();
    batch_reserve(batch, 3);
    memcpy(&batch->events[0].identity, "identity-of-sent", sizeof(struct identity));
    memcpy(&batch->events[0].ref, "ref-of-the-one", sizeof(struct row_ref));
    memcpy(&batch->events[1].identity, "identity-of-dead", sizeof(struct identity));
    memcpy(&batch->events[1].ref, "ref-of-another", sizeof(struct row_ref));
    return batch;
}

/* tests/fixtures has the markers that releases wrote. */
TEST(a_marker_gives_the_confirmed_rows_their_outcome_and_is_carried_forward)
{
    scoped_struct(batch) confirmed = both_rows();
    confirmed->events[0].outcome = OUTCOME_DELIVERED;
    confirmed->events[1].outcome = OUTCOME_DEAD;
    struct slice stored = marker_write(&(struct receipts){ 0 }, confirmed);

    struct receipts receipts = { 0 };
    struct error err;
    ck_assert(marker_read(stored, &receipts, &err));
    scoped_struct(batch) batch = both_rows();
    receipts_apply(&receipts, batch);
    ck_assert_int_eq(batch->events[0].outcome, OUTCOME_DELIVERED);
    ck_assert_int_eq(batch->events[1].outcome, OUTCOME_DEAD);
    ck_assert_int_eq(batch->events[2].outcome, OUTCOME_PENDING);
    ck_assert(slice_equal(marker_write(&receipts, batch), stored));
    receipts_clear(&receipts);
}

TEST(a_marker_of_another_format_stops_the_outbox)
{
    const char *const markers[] = { NULL, "", "\2", "\1short" };
    array_foreach(marker, markers, LENGTH(markers)) {
        struct error err;
        ck_assert(!marker_read(slice_of(*marker), &(struct receipts){ 0 }, &err));
        ck_assert_int_eq(err.kind, FAULT_OUTBOX);
    }
}
