#include "relay/handovers.h"

#include <pthread.h>
#include <utlist.h>

#include "relay/tracker.h"

struct handover {
    struct handover *next;
    struct arena *arena;
    const char *table;
    const char *name;
    const char *selection;
    struct marker rows;
    uint64_t taken_by; /* a bit for each lane */
};

struct handovers {
    pthread_mutex_t lock;
    struct handover *first;
};

struct handovers *handovers_new(void)
{
    struct handovers *handovers = allocate(struct handovers, 1);
    pthread_mutex_init(&handovers->lock, NULL);
    return handovers;
}

static void drop(struct handovers *handovers, struct handover *handover)
{
    LL_DELETE(handovers->first, handover);
    arena_free(handover->arena);
}

void handovers_free(struct handovers *handovers)
{
    while (handovers && handovers->first)
        drop(handovers, handovers->first);
    free(handovers);
}

/* Which of its table's rows the outbox has: it tells an outbox that was renamed from a neighbour. */
static const char *selection_of(struct arena *arena, const struct outbox_config *config)
{
    return arena_format(arena, "%s %s", config->position_name ?: "", config->pending.text ?: "");
}

void handovers_leave(struct handovers *handovers, const struct outbox_config *config, const char *table,
                     const struct tracker *tracker)
{
    scoped_struct(arena) arena = arena_new();
    struct handover *handover = arena_array(arena, struct handover, 1);
    *handover = (struct handover){ .table = arena_format(arena, "%s", table),
                                   .name = arena_format(arena, "%s", config->name),
                                   .selection = selection_of(arena, config),
                                   .rows = tracker_marker(tracker, arena, 0) };
    if (handover->rows.count == 0)
        return;
    handover->arena = take(arena);
    pthread_mutex_lock(&handovers->lock);
    LL_PREPEND(handovers->first, handover);
    pthread_mutex_unlock(&handovers->lock);
}

struct marker handovers_take(struct handovers *handovers, struct arena *arena,
                             const struct outbox_config *config, const char *table, unsigned lane)
{
    struct marker taken = { 0 };
    const char *selection = selection_of(arena, config);
    struct handover *handover;
    struct handover *next;
    pthread_mutex_lock(&handovers->lock);
    LL_FOREACH_SAFE(handovers->first, handover, next) {
        if (strcmp(handover->table, table) != 0 ||
            (strcmp(handover->name, config->name) != 0 && strcmp(handover->selection, selection) != 0))
            continue;
        array_foreach(row, handover->rows.rows, handover->rows.count)
            *array_push(taken.rows, taken.count) = *row;
        handover->taken_by |= UINT64_C(1) << lane;
        if ((unsigned)__builtin_popcountll(handover->taken_by) >= config->lanes)
            drop(handovers, handover);
    }
    pthread_mutex_unlock(&handovers->lock);
    arena_adopt(arena, taken.rows, free);
    return taken;
}
