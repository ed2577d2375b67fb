/* A member's life, and the queues in which it waits for a worker. */
#include <sys/eventfd.h>
#include <sys/param.h>
#include <utlist.h>

#include "config/sources.h"
#include "config/tenants.h"
#include "pool/state.h"
#include "relay/relay.h"

/* A lock that a migration holds for a moment, or a table that is being dropped, is not worth a word. */
#define GRACE (2 * SECOND)
/* These bound the glances of a second. */
#define IDLE_GLANCE_SPACING (MILLISECOND / 2)
#define BUSY_GLANCE_SPACING (MILLISECOND / 5)

static char *copy_of(const char *text)
{
    return text ? must(strdup(text)) : NULL;
}

struct pooled_table *pooled_table_new(const struct pool *pool, struct group *group, struct tenant tenant,
                                      int64_t oid)
{
    const struct outbox_config *outbox = group->outbox;
    unsigned lanes = group->has_lanes ? outbox->lanes : 0;
    struct pooled_table *table = must(calloc(1, sizeof *table + (lanes + 2) * sizeof(struct member)));
    *table = (struct pooled_table){
        .group = group,
        .tenant = { copy_of(tenant.schema), copy_of(tenant.table), copy_of(tenant.label) },
        .oid = oid,
        .is_latecomer = tenant.label && group->is_discovered,
        .name = tenant.label ? text_format("%s/%s", outbox->name, tenant.label) : copy_of(outbox->name),
    };
    for (unsigned lane = 0; lane < lanes; lane++)
        table->members[table->member_count++] = (struct member){ .lane = lane, .working_since = clock_now() };
    if (pool->budget->config->http_listen.text && !pool->drain_by)
        table->members[table->member_count++].role = MEMBER_BACKLOG;
    if (outbox_cleans_up(outbox) && !pool->drain_by)
        table->members[table->member_count++].role = MEMBER_CLEANUP;
    members_foreach(member, table) {
        member->table = table;
        member->left = -1;
        member->glance.time_zone = outbox->time_zone.text;
    }
    group->peers_print = 0;
    return table;
}

void pooled_table_free(struct pool *pool, struct pooled_table *table)
{
    members_foreach(member, table) {
        member_retire(member);
        glancer_forget(&pool->glancer, &member->glance);
        free(member->new_glance_sql);
    }
    free((char *)table->tenant.schema);
    free((char *)table->tenant.table);
    free((char *)table->tenant.label);
    free(table->name);
    free(table);
}

static struct task *task_for(const struct pool *pool, const struct member *member,
                             const struct outbox_config *config)
{
    if (member->role == MEMBER_LANE)
        return relay_new(config, member->lane, pool->handovers);
    const struct source_kind *kind = source_kind_of(config);
    return (member->role == MEMBER_BACKLOG ? kind->measure_backlog : kind->clean_up)(config);
}

void member_start(struct pool *pool, struct member *member)
{
    const struct pooled_table *table = member->table;
    const struct outbox_config *outbox = table->group->outbox;
    struct running *running = member->running = allocate(struct running, 1);
    running->arena = arena_new();
    running->config = table->tenant.label
                          ? tenant_config(running->arena, outbox, table->tenant)
                          : memcpy(arena_alloc(running->arena, sizeof *outbox), outbox, sizeof *outbox);
    running->config->lent_connection = &running->connection;
    pthread_mutex_init(&running->board.mutex, NULL);
    running->board.stall_after = member->role == MEMBER_LANE ? TIMEOUTS_PER_STALL * outbox->claim_timeout : 0;

    struct task *task = running->task = task_for(pool, member, running->config);
    task->stop = pool->stop;
    task->board = &running->board;
    task->log.name = table->name;
    task->drain_by = pool->drain_by;
    task->seed = (unsigned)clock_now();
    task->grace = GRACE;
    /* Or each waking would be logged as a start. */
    if (member->role == MEMBER_LANE && (member->has_started || table->tenant.label))
        running->board.status.state = task->status.state = STATE_RELAYING;
}

void member_retire(struct member *member)
{
    struct running *running = take(member->running);
    if (!running)
        return;
    running->task->drain_by = 0; /* it has no connection to count with */
    task_free(running->task);
    struct status *last = &running->board.status;
    last->held = 0;
    last->has_backlog = false;
    *last->waits_for = '\0';
    status_add(&member->table->group->retired, last);
    arena_free(running->arena);
    free(running);
}

void worker_wake(struct pool_worker *worker)
{
    worker->is_waiting = false;
    eventfd_write(worker->wake_fd, 1);
}

void member_enqueue(struct pool *pool, struct member *member, enum queue queue)
{
    member->stage = STAGE_QUEUED;
    DL_APPEND(pool->queues[queue], member);
    array_foreach(worker, pool->workers, pool->worker_count)
        if (worker->is_waiting && (!member->pinned_to || member->pinned_to == worker)) {
            worker_wake(worker);
            return;
        }
}

struct member *member_dequeue(struct pool *pool, struct pool_worker *worker, bool has_kafka)
{
    for (unsigned tried = 0; tried < QUEUES; tried++) {
        enum queue queue = worker->next_queue;
        worker->next_queue = (queue + 1) % QUEUES;
        struct member *member;
        DL_FOREACH(has_kafka || queue == QUEUE_AUXILIARY ? pool->queues[queue] : NULL, member)
            if (!member->pinned_to || member->pinned_to == worker) {
                DL_DELETE(pool->queues[queue], member);
                member->stage = STAGE_RUNNING;
                return member;
            }
    }
    return NULL;
}

usec_t member_next_look(const struct pool *pool, const struct member *member, usec_t now)
{
    usec_t wanted = member->table->group->outbox->poll_interval;
    bool is_busy = member->active_at && now - member->active_at < BUSY_FOR;
    usec_t interval = MAX(wanted, is_busy ? (usec_t)pool->busy_count * BUSY_GLANCE_SPACING
                                          : (usec_t)pool->lane_count * IDLE_GLANCE_SPACING);
    /* Those that come due together share their round trips. */
    usec_t step = MAX(MIN(interval / 4, 100 * MILLISECOND), 1);
    return (now + interval) / step * step;
}
