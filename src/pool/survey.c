/* An outbox's status, from those of its members. */
#include <sys/param.h>

#include "config/tenants.h"
#include "pool/state.h"

struct survey {
    struct status sum;
    struct status part; /* the one in hand */
    struct tenants_summary tenants;
    unsigned lanes_owned;
    bool has_state;
    usec_t now;
};

static void note_state(struct survey *survey, enum state state, const struct error *trouble,
                       const char *tenant)
{
    if (survey->has_state && !state_is_worse(state, survey->sum.state))
        return;
    survey->has_state = true;
    survey->sum.state = state;
    if (!state_is_trouble(state))
        return;
    survey->sum.trouble = *trouble;
    if (tenant)
        error_wrap(&survey->sum.trouble, "tenant %s", tenant);
}

static void name_tenant_in_holds(struct status *status, const char *tenant)
{
    array_foreach(held, status->longest_held, tenant ? status_held_shown(status) : 0) {
        scoped(char) name = text_printable(slice_of(tenant));
        scoped(char) row = text_format("%s:%s", name, held->row);
        text_copy(held->row, sizeof held->row, row);
    }
}

/* What one table's members come to. */
struct table_survey {
    struct backlog backlog;
    enum state state;
    char error[sizeof(struct tenant_summary){ 0 }.error];
    size_t held;
    int64_t left;
    unsigned lanes_owned;
    bool is_behind;
};

static void add_lane(struct survey *survey, const struct member *member, struct table_survey *table)
{
    struct status *part = &survey->part;
    enum state state = !member->is_ours && member->table->group->peers_print     ? STATE_STANDBY
                       : member->running && status_state(part) != STATE_RELAYING ? status_state(part)
                       : member->has_started                                     ? STATE_RELAYING
                                                                                 : STATE_STARTING;
    /* A tenant that has just come is no reason to call the whole outbox unready. */
    note_state(survey, state == STATE_STARTING && member->table->is_latecomer ? STATE_RELAYING : state,
               &part->trouble, member->table->tenant.label);
    if (state_is_trouble(state) && !state_is_trouble(table->state)) {
        table->state = state;
        text_copy(table->error, sizeof table->error, part->trouble.message);
    }
    table->lanes_owned += state != STATE_STANDBY;
    table->held += member->running ? part->held : 0;
    table->left = table->left < 0 || member->left < 0 ? -1 : MAX(table->left, member->left);
    table->is_behind |= state != STATE_STANDBY && member->working_since &&
                        survey->now - member->working_since >= BEHIND_AFTER;
}

static void add_table(struct survey *survey, struct pooled_table *pooled)
{
    struct table_survey table = { BACKLOG_UNKNOWN, .state = STATE_RELAYING };
    struct backlog total = survey->sum.backlog;
    members_foreach(member, pooled) {
        struct status *part = &survey->part;
        if (member->running) {
            status_read(&member->running->board, part);
            name_tenant_in_holds(part, pooled->tenant.label);
            table.backlog = part->has_backlog ? part->backlog : table.backlog;
            part->held = pooled->is_gone ? 0 : part->held;
            status_add(&survey->sum, part);
        }
        if (member->role == MEMBER_LANE && !pooled->is_gone)
            add_lane(survey, member, &table);
    }
    if (!table.is_behind && table.lanes_owned > 0)
        table.backlog = (struct backlog){ .wal_bytes = -1 };
    survey->sum.backlog = pooled->tenant.label ? total : table.backlog;
    if (pooled->is_gone)
        return;
    survey->sum.left = survey->sum.left < 0 || table.left < 0 ? -1 : survey->sum.left + table.left;
    survey->lanes_owned = MAX(survey->lanes_owned, table.lanes_owned);
    survey->tenants.count++;
    survey->tenants.owned += table.lanes_owned > 0;
    if (!pooled->tenant.label || (table.lanes_owned == 0 && !pooled->group->outbox->paused))
        return;
    backlog_add(&survey->sum.backlog, table.backlog);
    if (table.is_behind || state_is_trouble(table.state))
        tenants_note(&survey->tenants, pooled->tenant.label, table.state, table.backlog, table.held,
                     table.error);
}

/* While the scout and any one worker do well, the others' trouble only slows the pool. */
static void add_workers(struct survey *survey, struct pool *pool)
{
    struct pool_worker *best = &pool->workers[pool->worker_count - 1];
    array_foreach(worker, pool->workers + 1, pool->worker_count - 1) {
        status_read(&worker->board, &survey->part);
        best = survey->part.state == STATE_RELAYING ? worker : best;
    }
    array_foreach(worker, pool->workers, pool->worker_count) {
        status_read(&worker->board, &survey->part);
        status_add(&survey->sum, &survey->part);
        if ((worker->is_scout || worker == best) && survey->part.state != STATE_RELAYING)
            note_state(survey, survey->part.state, &survey->part.trouble, NULL);
    }
}

static void survey_group(struct survey *survey, struct pool *pool, struct group *group)
{
    status_add(&survey->sum, &group->retired);
    survey->sum.backlog = (struct backlog){ .wal_bytes = -1 };
    survey->sum.left = group->is_discovered ? 0 : -1;
    if (group->has_lanes)
        add_workers(survey, pool);
    if (group->discovery_failure)
        note_state(survey, STATE_OUTAGE, group->discovery_failure, NULL);
    array_foreach(table, group->tables, group->table_count)
        add_table(survey, *table);
    if (!survey->has_state)
        survey->sum.state = group->is_discovered ? STATE_RELAYING : STATE_STARTING;
    survey->sum.has_backlog = group->is_discovered;
}

bool pool_survey(struct pool *pool, struct outbox_overview *outbox)
{
    struct group *group = pool->groups;
    while (group < pool->groups + pool->group_count && strcmp(group->outbox->name, outbox->name) != 0)
        group++;
    if (group == pool->groups + pool->group_count)
        return false;
    struct survey survey = { .now = clock_now() };
    pthread_mutex_lock(&pool->lock);
    survey_group(&survey, pool, group);
    pthread_mutex_unlock(&pool->lock);
    if (!group->has_lanes) {
        status_add(&outbox->status, &survey.sum);
        return true;
    }
    overview_add_lane(outbox, &survey.sum);
    outbox->lanes = group->outbox->lanes;
    outbox->lanes_owned = survey.lanes_owned;
    if (outbox_has_tenants(group->outbox))
        *(outbox->tenants = allocate(struct tenants_summary, 1)) = survey.tenants;
    return true;
}
