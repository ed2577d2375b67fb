/* The scout queues the members that are due. Of an idle lane it first asks whether it has rows. */
#include <sys/param.h>

#include "config/tenants.h"
#include "pool/state.h"

#define LONGEST_REST (250 * MILLISECOND)
#define SHORTEST_REST (2 * MILLISECOND)
#define NO_GLANCE_FOR (10 * SECOND)

struct pass {
    struct pool *pool;
    usec_t now;
    usec_t next_due;
    struct glance **glances;
    size_t glance_count;
    struct member *auxiliary; /* the most overdue */
    size_t lanes;
    size_t busy;
    bool has_drained;
};

static struct member *member_of(struct glance *glance)
{
    return (struct member *)((char *)glance - offsetof(struct member, glance));
}

static void take_new_glance(struct pool *pool, struct member *member)
{
    scoped(char) sql = take(member->new_glance_sql);
    if (!sql || strcmp(sql, member->glance.sql ?: "") == 0)
        return;
    glancer_forget(&pool->glancer, &member->glance);
    member->glance.sql = *sql ? take(sql) : NULL;
}

static void wake_lane(struct pool *pool, struct member *member, enum queue queue)
{
    member->working_since = member->working_since ?: clock_now();
    member_enqueue(pool, member, queue);
}

static void consider_lane(struct pass *pass, struct member *member)
{
    struct pool *pool = pass->pool;
    pass->lanes += member->is_ours;
    pass->busy += member->active_at && pass->now - member->active_at < BUSY_FOR;
    pass->has_drained &= member->stage == STAGE_DONE;
    if (member->stage != STAGE_WAITING)
        return;
    if (!member->is_ours) {
        if (!member->pinned_to)
            member_retire(member);
        return;
    }
    take_new_glance(pool, member);
    bool may_glance =
        member->is_idle && member->glance.sql && pass->now >= member->no_glance_until && !pool->drain_by;
    if (may_glance && pass->now >= member->keep_until)
        member_retire(member);

    if (member->due > pass->now)
        pass->next_due = MIN(pass->next_due, member->due);
    else if (may_glance)
        *array_push(pass->glances, pass->glance_count) = &member->glance;
    else
        wake_lane(pool, member, member->has_started ? QUEUE_FRESH : QUEUE_BEHIND);
}

/* A table that keeps up has no backlog to measure. */
static bool is_behind(const struct pooled_table *table, usec_t now)
{
    members_foreach(member, table)
        if (member->role == MEMBER_LANE && member->is_ours && member->working_since &&
            now - member->working_since >= BEHIND_AFTER)
            return true;
    return !table->group->has_lanes;
}

static void consider_auxiliary(struct pass *pass, struct member *member)
{
    if (member->stage != STAGE_WAITING)
        return;
    bool is_wanted = member->role == MEMBER_BACKLOG ? is_behind(member->table, pass->now) : member->is_ours;
    if (!is_wanted || member->is_idle)
        member_retire(member);
    if (is_wanted && (!pass->auxiliary || member->due < pass->auxiliary->due))
        pass->auxiliary = member;
}

static bool is_in_use(const struct pooled_table *table)
{
    members_foreach(member, table)
        if (member->stage == STAGE_QUEUED || member->stage == STAGE_RUNNING || member->pinned_to)
            return true;
    return false;
}

static void consider_group(struct pass *pass, struct group *group)
{
    pass->has_drained &= group->is_discovered;
    size_t kept = 0;
    array_foreach(each, group->tables, group->table_count) {
        struct pooled_table *table = *each;
        if (table->is_gone && !is_in_use(table)) {
            pooled_table_free(pass->pool, table);
            continue;
        }
        group->tables[kept++] = table;
        array_foreach(member, table->members, table->is_gone ? 0 : table->member_count)
            (member->role == MEMBER_LANE ? consider_lane : consider_auxiliary)(pass, member);
    }
    group->table_count = kept;
}

/* One at a time, with pauses, so that measuring and cleaning leave the workers to the events. */
static void queue_auxiliary(struct pass *pass)
{
    struct pool *pool = pass->pool;
    usec_t due = pass->auxiliary ? MAX(pass->auxiliary->due, pool->next_auxiliary) : NEVER;
    if (due > pass->now) {
        pass->next_due = MIN(pass->next_due, due);
        return;
    }
    pool->next_auxiliary = NEVER;
    member_enqueue(pool, pass->auxiliary, QUEUE_AUXILIARY);
}

static void act_on_glances(struct pass *pass, struct glance **glances, size_t count)
{
    array_foreach(glance, glances, count) {
        struct member *member = member_of(*glance);
        if ((*glance)->seen == SEEN_TROUBLE)
            member->no_glance_until = pass->now + NO_GLANCE_FOR;
        if ((*glance)->seen != SEEN_NOTHING) {
            wake_lane(pass->pool, member, QUEUE_FRESH);
            continue;
        }
        member->due = member_next_look(pass->pool, member, pass->now);
        pass->next_due = MIN(pass->next_due, member->due);
    }
}

static int compare_activity(const void *a, const void *b)
{
    usec_t first = member_of(*(struct glance *const *)a)->active_at;
    usec_t second = member_of(*(struct glance *const *)b)->active_at;
    return (first < second) - (first > second);
}

/* The busy ones first, and in parts, so that none waits for the answer about a thousand others. */
static bool glance_at_idle(struct pass *pass, struct pg *pg, struct error *err)
{
    enum {
        PART = 120
    };
    struct pool *pool = pass->pool;
    if (pass->glance_count > PART)
        qsort((void *)pass->glances, pass->glance_count, sizeof(struct glance *), compare_activity);
    for (size_t at = 0; at < pass->glance_count; at += PART) {
        size_t count = MIN(PART, pass->glance_count - at);
        if (!glancer_run(&pool->glancer, pg, pass->glances + at, count, err))
            return false;
        pthread_mutex_lock(&pool->lock);
        act_on_glances(pass, pass->glances + at, count);
        pthread_mutex_unlock(&pool->lock);
    }
    return true;
}

bool scout_look(struct pool_worker *scout, usec_t *next_look, struct error *err)
{
    struct pool *pool = scout->pool;
    array_foreach(group, pool->groups, pool->group_count)
        if (outbox_has_tenants(group->outbox) && !tenants_follow(scout, group, err))
            return false;
    if (!peers_elect(scout, err))
        return false;

    usec_t now = clock_now();
    struct pass pass = { pool, now, now + LONGEST_REST, .has_drained = pool->drain_by };
    pthread_mutex_lock(&pool->lock);
    pool->scout_wakes_at = NEVER;
    array_foreach(group, pool->groups, pool->group_count)
        consider_group(&pass, group);
    queue_auxiliary(&pass);
    pool->lane_count = pass.lanes;
    pool->busy_count = pass.busy;
    pool->has_drained = pass.has_drained;
    pthread_mutex_unlock(&pool->lock);

    bool has_looked = glance_at_idle(&pass, scout->pg, err);
    free((void *)pass.glances);
    *next_look = MAX(pass.next_due, now + SHORTEST_REST);
    pthread_mutex_lock(&pool->lock);
    pool->scout_wakes_at = MIN(pool->scout_wakes_at, *next_look);
    pthread_mutex_unlock(&pool->lock);
    return has_looked;
}
