#include "loop/task.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include "unit.h"

struct fake {
    struct task task;
    struct status_board board;
    struct wake wanted;
    struct retry retry;
    bool step_fails;
    bool tick_fails;
    unsigned steps;
    unsigned ticks;
    bool is_freed;
};

static bool step(struct task *task, struct error *err)
{
    struct fake *fake = (struct fake *)task;
    task->wake = fake->wanted;
    task->status.published = ++fake->steps;
    return !fake->step_fails || error_set(err, FAULT_OUTAGE, "no answer");
}

static bool tick(struct task *task, struct error *err)
{
    struct fake *fake = (struct fake *)task;
    fake->ticks++;
    return !fake->tick_fails || error_set(err, FAULT_OUTAGE, "no answer");
}

static struct retry recover(struct task *task, struct error *err)
{
    (void)err;
    return ((struct fake *)task)->retry;
}

static void note_freeing(struct task *task)
{
    ((struct fake *)task)->is_freed = true;
}

static void start(struct fake *fake)
{
    static const struct task_type type = { step, tick, recover, .free = note_freeing };
    *fake = (struct fake){ { &type, .board = &fake->board },
                           .board.mutex = PTHREAD_MUTEX_INITIALIZER,
                           .wanted.at = NEVER,
                           .retry = { .initial = MINUTE, .max = HOUR } };
}

TEST(a_step_comes_when_its_fd_is_readable_and_ticks_fill_the_wait)
{
    struct fake fake;
    start(&fake);
    fake.wanted.fd = 7;
    struct wake wake = task_advance(&fake.task, false);
    ck_assert_int_eq(wake.fd, 7);
    ck_assert_int_le(wake.at, clock_now() + SECOND);
    task_advance(&fake.task, false);
    ck_assert(fake.steps == 1 && fake.ticks == 1);
    task_advance(&fake.task, true);
    ck_assert_uint_eq(fake.board.status.published, 2);
}

TEST(nothing_cuts_a_back_off_short_and_it_doubles_until_a_step_works)
{
    struct fake fake;
    start(&fake);
    fake.wanted = (struct wake){ .fd = 7 };
    fake.step_fails = true;
    for (unsigned failures = 1; failures <= 3; failures++) {
        usec_t before = clock_now();
        ck_assert_int_eq(task_advance(&fake.task, false).fd, -1);
        task_advance(&fake.task, true);
        ck_assert_uint_eq(fake.steps, failures);
        ck_assert_int_ge(fake.task.retry_at - before, (MINUTE << (failures - 1)) / 4 * 3);
        fake.task.retry_at = clock_now();
    }
    ck_assert_int_eq(fake.board.status.state, STATE_OUTAGE);
    ck_assert_uint_eq(fake.board.status.errors[FAULT_OUTAGE], 3);
    fake.step_fails = false;
    ck_assert_int_eq(task_advance(&fake.task, false).fd, 7);
    ck_assert_uint_eq(fake.task.failures, 0);
}

TEST(ticks_that_fail_do_not_put_off_the_retry)
{
    struct fake fake;
    start(&fake);
    fake.step_fails = fake.tick_fails = true;
    task_advance(&fake.task, false);
    usec_t planned = fake.task.retry_at;
    task_advance(&fake.task, false);
    ck_assert_uint_eq(fake.task.failures, 2);
    ck_assert_int_eq(fake.task.retry_at, planned);
}

TEST(a_quiet_failure_is_only_retried)
{
    struct fake fake;
    start(&fake);
    fake.step_fails = true;
    fake.retry = (struct retry){ .is_quiet = true };
    task_advance(&fake.task, false);
    task_advance(&fake.task, false);
    ck_assert_uint_eq(fake.steps, 2);
    ck_assert_int_eq(fake.task.status.state, STATE_STARTING);
    ck_assert_uint_eq(fake.task.status.errors[FAULT_OUTAGE], 0);
}

TEST(a_run_follows_its_fd_and_ends_at_its_deadline)
{
    struct fake fake;
    start(&fake);
    fake.wanted.fd = eventfd(1, 0);
    fake.task.drain_by = clock_now() + 200 * MILLISECOND;
    task_run(&fake.task);
    close(fake.wanted.fd);
    ck_assert(fake.steps > 1 && fake.is_freed);
}
