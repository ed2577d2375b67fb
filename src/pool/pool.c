/* The pool's threads. Each is a task, which keeps its connections and does the scout's work or takes turns.
 */
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

#include "config/tenants.h"
#include "pool/state.h"

#define LATE_REPORT_INTERVAL (20 * MILLISECOND)
#define SAME_OUTAGE (10 * SECOND)

static struct pool_worker *worker_of(struct task *task)
{
    return (struct pool_worker *)task;
}

static bool connect_to_postgres(struct pool_worker *worker, struct error *err)
{
    const struct pool *pool = worker->pool;
    struct pg_options options = { .keywords = pool->budget->database.postgres,
                                  .purpose = worker->takes_turns ? "(pool)" : "(pool's scout)",
                                  .pooled = pool->budget->database.pooled,
                                  .timeout = pool->claim_timeout,
                                  .stop = pool->stop,
                                  .only_reads = true };
    array_foreach(group, pool->groups, pool->group_count)
        options.only_reads &= group->outbox->only_reads;
    if (worker->pg && !worker->pg->broken && pg_keep_alive(worker->pg, err))
        return true;
    pg_free(worker->pg);
    worker->pg = pg_connect(&options, err);
    if (worker->is_scout) {
        glancer_reset(&worker->pool->glancer);
        worker->pool->is_present = false;
    }
    return worker->pg != NULL;
}

static bool reach_kafka(struct pool_worker *worker, struct error *err)
{
    struct pool *pool = worker->pool;
    bool has_lanes = false;
    array_foreach(group, pool->groups, pool->group_count)
        has_lanes |= group->has_lanes;
    if (!has_lanes)
        return true;
    worker->publisher = worker->publisher ?: publisher_new(pool->budget->kafka, NULL, pool->claim_timeout);
    bool is_ready =
        publisher_ready(worker->publisher, clock_now() + MIN(pool->claim_timeout / 2, 2 * SECOND), err);
    turn_pass_on_reports(worker);
    return is_ready;
}

static void set_ready(struct pool_worker *worker, bool is_ready)
{
    pthread_mutex_lock(&worker->pool->lock);
    worker->ready_at = is_ready ? clock_now() : worker->ready_at;
    worker->is_waiting = false;
    pthread_mutex_unlock(&worker->pool->lock);
}

static void beat(struct pool *pool)
{
    usec_t oldest = NEVER;
    array_foreach(worker, pool->workers, pool->worker_count)
        oldest = MIN(oldest, status_last_beat(&worker->board));
    status_beat_at(pool->heartbeat, oldest);
}

static bool step(struct task *task, struct error *err)
{
    struct pool_worker *worker = worker_of(task);
    struct pool *pool = worker->pool;
    eventfd_read(worker->wake_fd, &(eventfd_t){ 0 });
    task->is_done = pool->has_drained;
    if (task->is_done)
        return true;
    usec_t next_step = clock_now() + task->tick_interval;
    if (!connect_to_postgres(worker, err) || (worker->is_scout && !scout_look(worker, &next_step, err))) {
        set_ready(worker, false);
        return false;
    }
    if (worker->takes_turns) {
        bool has_kafka = reach_kafka(worker, err);
        set_ready(worker, has_kafka);
        if (turn_take(worker, has_kafka))
            next_step = 0;
        else if (worker->pinned_count > 0)
            next_step = MIN(next_step, clock_now() + LATE_REPORT_INTERVAL);
        if (!has_kafka)
            return false;
    }
    task_set_state(task, STATE_RELAYING);
    task->wake = (struct wake){ pool->has_drained ? 0 : next_step, worker->wake_fd };
    return true;
}

static bool tick(struct task *task, struct error *err)
{
    struct pool_worker *worker = worker_of(task);
    return !worker->pg || worker->pg->broken || pg_keep_alive(worker->pg, err);
}

static struct retry recover(struct task *task, struct error *err)
{
    struct pool_worker *worker = worker_of(task);
    struct pool *pool = worker->pool;
    pthread_mutex_lock(&pool->lock);
    bool is_quiet =
        pool->failed_first && pool->failed_first != worker && clock_now() - pool->failed_at < SAME_OUTAGE;
    if (!is_quiet) {
        pool->failed_first = worker;
        pool->failed_at = clock_now();
    }
    pthread_mutex_unlock(&pool->lock);
    if (is_quiet) {
        task->status.trouble = *err;
        task_set_state(task, STATE_OUTAGE);
    }
    return (struct retry){ 50 * MILLISECOND, SECOND, .is_quiet = is_quiet };
}

static void describe(struct task *task)
{
    if (worker_of(task)->is_scout)
        beat(worker_of(task)->pool);
}

static void end_worker(struct task *task)
{
    struct pool_worker *worker = worker_of(task);
    turn_pass_on_reports(worker);
    publisher_free(take(worker->publisher));
    if (!worker->is_scout)
        pg_free(take(worker->pg));
}

bool pool_has_outbox(const struct database_budget *budget, const struct outbox_config *outbox)
{
    return budget->pool_size > 0 && budget_has(budget, outbox) &&
           (budget_pools_lanes(budget, outbox) || budget->config->http_listen.text ||
            outbox_cleans_up(outbox));
}

static void add_group(struct pool *pool, const struct outbox_config *outbox)
{
    struct group *group = &pool->groups[pool->group_count++];
    group->outbox = outbox;
    group->log.name = outbox->name;
    group->has_lanes = budget_pools_lanes(pool->budget, outbox);
    pool->claim_timeout = MIN(pool->claim_timeout, outbox->claim_timeout);
    if (outbox_has_tenants(outbox))
        return;
    group->is_discovered = true;
    *array_push(group->tables, group->table_count) = pooled_table_new(pool, group, (struct tenant){ 0 }, 0);
}

struct pool *pool_new(const struct database_budget *budget, struct handovers *handovers, usec_t drain_by)
{
    static const struct task_type type = { step, tick, recover, describe, .free = end_worker };
    const struct config *config = budget->config;
    struct pool *pool = allocate(struct pool, 1);
    *pool = (struct pool){ PTHREAD_MUTEX_INITIALIZER, budget, handovers, drain_by, .claim_timeout = NEVER };
    pool->groups = allocate(struct group, config->outbox_count);
    array_foreach(outbox, config->outboxes, config->outbox_count)
        if (pool_has_outbox(budget, outbox))
            add_group(pool, outbox);

    pool->worker_count = budget->pool_size;
    pool->workers = allocate(struct pool_worker, pool->worker_count);
    array_foreach(worker, pool->workers, pool->worker_count) {
        worker->task = (struct task){ &type, MIN(pool->claim_timeout / 8, SECOND), .board = &worker->board,
                                      .drain_by = drain_by, .seed = (unsigned)(worker - pool->workers) };
        worker->pool = pool;
        worker->board = (struct status_board){ PTHREAD_MUTEX_INITIALIZER, .status.heartbeat = clock_now() };
        worker->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
        must(worker->wake_fd < 0 ? NULL : worker);
        worker->is_scout = worker == pool->workers;
        worker->takes_turns = !worker->is_scout || pool->worker_count == 1;
    }
    return pool;
}

static void *run_worker(void *worker)
{
    task_run(worker);
    return NULL;
}

static void count_leftovers(struct pool *pool)
{
    array_foreach(group, pool->groups, pool->group_count)
        array_foreach(table, group->tables, group->table_count)
            members_foreach(member, *table)
                turn_count_leftovers(pool->workers, member);
}

void pool_run(struct pool *pool, const struct stop *stop, struct status_board *heartbeat)
{
    pool->stop = stop;
    pool->heartbeat = heartbeat;
    array_foreach(worker, pool->workers, pool->worker_count)
        worker->task.stop = stop;
    array_foreach(worker, pool->workers + 1, pool->worker_count - 1)
        must(pthread_create(&worker->thread, NULL, run_worker, worker) == 0 ? worker : NULL);
    run_worker(pool->workers);
    array_foreach(worker, pool->workers + 1, pool->worker_count - 1)
        eventfd_write(worker->wake_fd, 1);
    array_foreach(worker, pool->workers + 1, pool->worker_count - 1)
        pthread_join(worker->thread, NULL);
    if (pool->drain_by && !stop_requested(stop))
        count_leftovers(pool);
    pg_free(take(pool->workers->pg));
}

void pool_free(struct pool *pool)
{
    if (!pool)
        return;
    array_foreach(group, pool->groups, pool->group_count) {
        array_foreach(table, group->tables, group->table_count)
            pooled_table_free(pool, *table);
        free((void *)group->tables);
        free(group->discovery_failure);
    }
    array_foreach(worker, pool->workers, pool->worker_count) {
        close(worker->wake_fd);
        free((void *)worker->pinned);
    }
    free(pool->workers);
    free(pool->groups);
    free(pool);
}
