#include "observe/overview.h"

#include "base/text.h"
#include "observe/history.h"
#include "unit.h"

static enum state state_of_lanes(enum state first, enum state second)
{
    struct outbox_overview outbox = { 0 };
    overview_add_lane(&outbox, &(struct status){ .state = first });
    overview_add_lane(&outbox, &(struct status){ .state = second });
    return outbox.status.state;
}

TEST(outbox_is_in_the_state_of_its_worst_lane)
{
    ck_assert_int_eq(state_of_lanes(STATE_STANDBY, STATE_STANDBY), STATE_STANDBY);
    ck_assert_int_eq(state_of_lanes(STATE_STANDBY, STATE_RELAYING), STATE_RELAYING);
    ck_assert_int_eq(state_of_lanes(STATE_RELAYING, STATE_STANDBY), STATE_RELAYING);
    ck_assert_int_eq(state_of_lanes(STATE_RELAYING, STATE_STARTING), STATE_STARTING);
    ck_assert_int_eq(state_of_lanes(STATE_OUTAGE, STATE_RELAYING), STATE_OUTAGE);
    ck_assert_int_eq(state_of_lanes(STATE_OUTAGE, STATE_STOPPED), STATE_STOPPED);
}

TEST(lanes_add_up_and_their_holds_are_cut_to_fit)
{
    struct outbox_overview outbox = { 0 };
    struct status lane = { .state = STATE_RELAYING, .published = 5, .held = 15, .longest_held[0].key = "k" };
    status_time_delivery(&lane, 5 * MILLISECOND, 5);
    for (int i = 0; i < 3; i++)
        overview_add_lane(&outbox, &lane);
    overview_add_lane(&outbox, &(struct status){ .state = STATE_STANDBY, .left = -1 });
    ck_assert(outbox.lanes == 4 && outbox.lanes_owned == 3);
    ck_assert(outbox.status.published == 15 && outbox.status.held == 45 && outbox.status.left == -1);
    ck_assert(outbox.status.delivery.within[1] == 0 && outbox.status.delivery.within[2] == 15);
    ck_assert_str_eq(outbox.status.longest_held[15].key, "k");
}

TEST(incidents_are_the_latest_and_none_is_repeated)
{
    struct status status = { 0 };
    struct status other = { 0 };
    for (int time = 1; time <= 15; time++)
        status_note(time % 2 ? &status : &other, FAULT_ROW, (char[]){ (char)('a' + time), 0 }, time);
    status_note(&other, FAULT_ROW, "j", 16);
    status_add(&status, &other);
    char order[INCIDENTS_KEPT + 1] = "";
    for (size_t i = 0; i < INCIDENTS_KEPT; i++)
        order[i] = *status.incidents[i].message;
    ck_assert_str_eq(order, "jponmlkihg");
}

TEST(history_keeps_the_latest_rates_across_a_restart_of_the_count)
{
    struct history history = { 0 };
    scoped_struct(overview) overview = allocate(struct overview, 1);
    struct status *status = &overview_add_outbox(overview, "a")->status;
    for (int step = 1; step <= HISTORY_POINTS + 5; step++) {
        status->published = step == HISTORY_POINTS + 5 ? 6 : status->published + 2 * step;
        history_record(&history, overview, step * HISTORY_STEP);
        history_record(&history, overview, step * HISTORY_STEP + 1);
    }
    scoped(char) json = history_json(&history);
    assert_contains(json, "\"rate\":[6,7,");
    assert_contains(json, ",154,3],\"lag\":[null,");
    history_clear(&history);
}

static enum state post_at(struct status_board *board, int second, struct status status)
{
    status.heartbeat = second * SECOND;
    status.state = status.state ?: STATE_RELAYING;
    status_post(board, &status);
    status_read(board, &status);
    return status_state(&status);
}

TEST(stall_is_work_that_has_not_moved_since_it_was_seen)
{
    struct status_board board = { .mutex = PTHREAD_MUTEX_INITIALIZER, .stall_after = 30 * SECOND };
    ck_assert_int_eq(post_at(&board, 1, (struct status){ 0 }), STATE_RELAYING);
    ck_assert_int_eq(post_at(&board, 100, (struct status){ .held = 1 }), STATE_RELAYING);
    ck_assert_int_eq(post_at(&board, 129, (struct status){ .held = 2 }), STATE_RELAYING);
    ck_assert_int_eq(post_at(&board, 130, (struct status){ .held = 1 }), STATE_STALLED);
    ck_assert_int_eq(post_at(&board, 131, (struct status){ .state = STATE_OUTAGE }), STATE_OUTAGE);
    ck_assert_int_eq(post_at(&board, 132, (struct status){ .held = 1 }), STATE_STALLED);
    ck_assert_int_eq(post_at(&board, 133, (struct status){ .held = 1, .published = 1 }), STATE_RELAYING);
}

TEST(lag_that_falls_is_no_stall_though_nothing_is_handled)
{
    struct status_board board = { .mutex = PTHREAD_MUTEX_INITIALIZER, .stall_after = 30 * SECOND };
    struct status inbox = { .has_backlog = true, .backlog.rows = 1000 };
    for (int second = 1; second < 100; second++, inbox.backlog.rows -= second % 10 == 0)
        ck_assert_int_eq(post_at(&board, second, inbox), STATE_RELAYING);
    post_at(&board, 100, inbox);
    post_at(&board, 101, inbox);
    inbox.backlog.rows++;
    ck_assert_int_eq(post_at(&board, 131, inbox), STATE_STALLED);
}
