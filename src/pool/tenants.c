/* Keeps a group's tables in step with the catalog. */
#include <sys/param.h>

#include "observe/report.h"
#include "pool/state.h"
#include "source/discovery.h"

#define DISCOVERY_INTERVAL (2 * SECOND)
#define LONGEST_DISCOVERY_INTERVAL (7 * SECOND)

enum {
    PAUSE_PER_DISCOVERY = 100,
};

static int compare_tables(const void *a, const void *b)
{
    int64_t first = (*(struct pooled_table *const *)a)->oid;
    int64_t second = (*(struct pooled_table *const *)b)->oid;
    return (first > second) - (first < second);
}

static int compare_found(const void *a, const void *b)
{
    int64_t first = ((const struct found_tenant *)a)->oid;
    int64_t second = ((const struct found_tenant *)b)->oid;
    return (first > second) - (first < second);
}

static void leave(struct pooled_table *table)
{
    if (!table->is_gone)
        log_info("tenant %s has gone", table->tenant.label);
    table->is_gone = true;
}

/* A table that is renamed, or made anew under its name, leaves and comes as another. */
static void merge(struct pool *pool, struct group *group, struct found_tenants found)
{
    struct pooled_table **tables = allocate(struct pooled_table *, group->table_count + found.count);
    size_t count = 0;
    size_t old = 0;
    qsort(found.items, found.count, sizeof *found.items, compare_found);
    if (group->table_count > 0)
        qsort((void *)group->tables, group->table_count, sizeof(struct pooled_table *), compare_tables);
    array_foreach(each, found.items, found.count) {
        bool is_known = false;
        for (; old < group->table_count && group->tables[old]->oid <= each->oid; old++) {
            struct pooled_table *table = tables[count++] = group->tables[old];
            if (table->oid == each->oid && !table->is_gone &&
                strcmp(table->tenant.label, each->tenant.label) == 0)
                is_known = true;
            else
                leave(table);
        }
        if (is_known)
            continue;
        tables[count++] = pooled_table_new(pool, group, each->tenant, each->oid);
        pool->next_election = 0;
        if (group->is_discovered)
            log_info("tenant %s is new", each->tenant.label);
    }
    for (; old < group->table_count; old++)
        leave(tables[count++] = group->tables[old]);
    free((void *)group->tables);
    group->tables = tables;
    group->table_count = count;
}

/* After a failure the tenants that are known go on. */
static void note_outcome(struct group *group, struct arena *arena, const struct found_tenants *found,
                         const struct error *err)
{
    if (!found && !group->discovery_failure)
        log_line(LEVEL_ERROR, err->hint, "%s; will keep trying", err->message);
    free(take(group->discovery_failure));
    if (!found)
        *(group->discovery_failure = allocate(struct error, 1)) = *err;
    else if (!group->is_discovered && found->count == 0)
        log_warn("no table matches `tables` yet");
    else if (!group->is_discovered)
        log_info("relaying %s", counted(arena, (int64_t)found->count, "tenant"));
    group->is_discovered |= found != NULL;
}

bool tenants_follow(struct pool_worker *scout, struct group *group, struct error *err)
{
    struct pool *pool = scout->pool;
    usec_t started = clock_now();
    pthread_mutex_lock(&pool->lock);
    bool is_due = started >= group->next_discovery;
    pthread_mutex_unlock(&pool->lock);
    if (!is_due)
        return true;

    scoped_struct(arena) arena = arena_new();
    struct found_tenants found;
    bool has_found = tenants_discover(scout->pg, arena, group->outbox, &found, err);
    if (scout->pg->broken)
        return false;
    log_use(&group->log);
    pthread_mutex_lock(&pool->lock);
    if (has_found)
        merge(pool, group, found);
    note_outcome(group, arena, has_found ? &found : NULL, err);
    group->discovered_at = clock_now();
    usec_t pause = MAX(DISCOVERY_INTERVAL, PAUSE_PER_DISCOVERY * (group->discovered_at - started));
    group->next_discovery = group->discovered_at + MIN(pause, LONGEST_DISCOVERY_INTERVAL);
    pthread_mutex_unlock(&pool->lock);
    log_use(&scout->task.log);
    return true;
}
