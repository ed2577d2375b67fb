#include "cursor/horizon.h"

#include <string.h>

#include "base/memory.h"

static bool is_among(struct holders holders, const struct holder *wanted)
{
    array_foreach(holder, holders.items, holders.count)
        if (strcmp(holder->transaction, wanted->transaction) == 0)
            return true;
    return false;
}

/* A transaction may get a new name when it is prepared, so one that has gone may be any that is prepared. */
static struct holders still_open(struct holders awaited, struct holders holders)
{
    bool may_be_renamed = false;
    array_foreach(holder, awaited.items, awaited.count)
        may_be_renamed |= !holder->is_prepared && !is_among(holders, holder);
    struct holders left = { 0 };
    array_foreach(holder, holders.items, holders.count)
        if (is_among(awaited, holder) || (may_be_renamed && holder->is_prepared))
            *array_push(left.items, left.count) = *holder;
    return left;
}

bool horizon_update(struct horizon *horizon, int64_t highest, struct holders holders)
{
    if (horizon->awaited.count > 0) {
        struct holders left = still_open(horizon->awaited, holders);
        free(horizon->awaited.items);
        horizon->awaited = left;
        if (left.count > 0)
            return false;
        horizon->final_to = horizon->awaited_id;
    }
    horizon->awaited_id = highest;
    array_foreach(holder, holders.items, highest > horizon->final_to ? holders.count : 0)
        *array_push(horizon->awaited.items, horizon->awaited.count) = *holder;
    if (horizon->awaited.count == 0)
        horizon->final_to = highest;
    return true;
}

void horizon_clear(struct horizon *horizon)
{
    free(horizon->awaited.items);
    *horizon = NO_HORIZON;
}
