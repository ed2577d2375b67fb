/* A worker lends its connection and its producer to a member for one step. */
#include <sys/param.h>

#include "pool/state.h"
#include "postgres/lockers.h"
#include "relay/relay.h"

#define KEPT_AFTER_EVENT (10 * SECOND)
#define KEPT_AFTER_LETTER MINUTE /* for dead_letter.max_per_minute */

enum {
    PAUSE_PER_AUXILIARY_WORK = 9,
};

/* Waiting for a locked table would keep a worker from the others. */
static bool can_run(struct pool_worker *worker, struct running *running, struct error *err)
{
    struct pg_options options = pg_options_for(running->config, worker->pool->stop);
    return pg_lend(worker->pg, &running->connection, &options, err) &&
           (!running->has_failed ||
            lockers_check_table(&running->connection, running->config->table.text, err));
}

static void step(struct pool_worker *worker, struct member *member)
{
    struct running *running = member->running;
    struct task *task = running->task;
    struct error err;
    if (member->role == MEMBER_LANE)
        relay_lend_publisher(task, worker->publisher);
    if (can_run(worker, running, &err)) {
        task_advance(task, true);
        running->has_failed = task->failures > 0 && member->role == MEMBER_LANE;
    } else {
        task_fail(task, &err);
    }
    task_post(task, true);
    if (member->role == MEMBER_LANE)
        relay_lend_publisher(task, NULL);
    pg_take_back(worker->pg, &running->connection);
    log_use(&worker->task.log);
}

static void set_pinned(struct pool_worker *worker, struct member *member, bool is_pinned)
{
    if (is_pinned && !member->pinned_to) {
        worker->pinned =
            must(reallocarray((void *)worker->pinned, worker->pinned_count + 1, sizeof(struct member *)));
        worker->pinned[worker->pinned_count++] = member;
    }
    for (size_t i = 0; !is_pinned && i < worker->pinned_count; i++)
        if (worker->pinned[i] == member)
            worker->pinned[i] = worker->pinned[--worker->pinned_count];
    member->pinned_to = is_pinned ? worker : NULL;
}

static void plan_lane(struct pool_worker *worker, struct member *member, usec_t started)
{
    struct running *running = member->running;
    const struct task *task = running->task;
    struct relay_outlook outlook = relay_outlook(running->task);
    usec_t now = clock_now();
    set_pinned(worker, member, outlook.awaits_kafka);
    bool has_sent = task->status.published != running->published;
    running->published = task->status.published;
    if (has_sent) {
        member->active_at = now;
        member->keep_until = MAX(member->keep_until, now + KEPT_AFTER_EVENT);
    }
    if (task->status.dead_letters != running->dead_letters)
        member->keep_until = now + KEPT_AFTER_LETTER;
    running->dead_letters = task->status.dead_letters;

    member->has_started |= task->failures == 0;
    member->is_idle = outlook.is_idle;
    member->working_since = outlook.is_idle ? 0 : member->working_since ?: started;
    if (outlook.is_idle) {
        free(member->new_glance_sql);
        member->new_glance_sql = must(strdup(outlook.glance_sql ?: ""));
    }
    if (member->due > now || outlook.is_idle)
        member->due = MAX(outlook.is_idle ? 0 : member->due, member_next_look(worker->pool, member, started));
    /* A tenant that has been dropped fails first. */
    struct group *group = member->table->group;
    if (task->failures > 0)
        group->next_discovery = MIN(group->next_discovery, group->discovered_at + SECOND / 2);
}

static void end_turn(struct pool_worker *worker, struct member *member, usec_t started)
{
    struct pool *pool = worker->pool;
    const struct task *task = member->running->task;
    usec_t now = clock_now();
    member->stage = STAGE_WAITING;
    member->due = task->retry_at ?: task->wake.at;
    if (member->role == MEMBER_LANE) {
        plan_lane(worker, member, started);
    } else {
        pool->next_auxiliary = now + PAUSE_PER_AUXILIARY_WORK * (now - started) / (usec_t)pool->worker_count;
        /* A cleaner keeps nothing from one pass to the next. */
        member->is_idle =
            member->role == MEMBER_CLEANUP && task->failures == 0 && member->due - now > SECOND / 2;
    }

    if (task->is_done) {
        member->stage = STAGE_DONE;
        member->left = 0;
        member->working_since = 0;
        set_pinned(worker, member, false);
        member_retire(member);
    } else if (member->role == MEMBER_LANE && member->due <= now && !member->is_idle && member->is_ours &&
               !member->table->is_gone) {
        member_enqueue(pool, member, QUEUE_BEHIND);
        return;
    }
    if ((member->role == MEMBER_LANE ? member->due : pool->next_auxiliary) < pool->scout_wakes_at) {
        pool->scout_wakes_at = 0;
        worker_wake(pool->workers);
    }
}

bool turn_take(struct pool_worker *worker, bool has_kafka)
{
    struct pool *pool = worker->pool;
    pthread_mutex_lock(&pool->lock);
    struct member *member = member_dequeue(pool, worker, has_kafka);
    worker->is_waiting = !member && has_kafka;
    if (member && !member->running)
        member_start(pool, member);
    pthread_mutex_unlock(&pool->lock);
    if (!member)
        return false;

    usec_t started = clock_now();
    step(worker, member);
    pthread_mutex_lock(&pool->lock);
    end_turn(worker, member, started);
    pthread_mutex_unlock(&pool->lock);
    return true;
}

void turn_pass_on_reports(struct pool_worker *worker)
{
    if (!worker->publisher || !publisher_is_busy(worker->publisher))
        return;
    scoped_struct(arena) arena = arena_new();
    for (struct delivery_report report; publisher_late_report(worker->publisher, arena, &report, 0);) {
        pthread_mutex_lock(&worker->pool->lock);
        for (size_t i = worker->pinned_count; i-- > 0;) {
            struct member *member = worker->pinned[i];
            relay_take_report(member->running->task, &report);
            member->due = 0;
            set_pinned(worker, member, relay_outlook(member->running->task).awaits_kafka);
        }
        worker_wake(worker->pool->workers);
        pthread_mutex_unlock(&worker->pool->lock);
    }
}

void turn_count_leftovers(struct pool_worker *worker, struct member *member)
{
    struct error unimportant;
    if (!member->running || !worker->pg)
        return;
    if (can_run(worker, member->running, &unimportant)) {
        int64_t left = relay_count_pending(member->running->task);
        pthread_mutex_lock(&worker->pool->lock);
        member->left = left;
        pthread_mutex_unlock(&worker->pool->lock);
    }
    pg_take_back(worker->pg, &member->running->connection);
}
