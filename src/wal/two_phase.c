#include "wal/two_phase.h"

#include "observe/log.h"
#include "wal/phases.h"

static bool copy_slot(struct wal *wal, const char *from, const char *to, struct error *err)
{
    return pg_execute(wal->pg, "SELECT pg_copy_logical_replication_slot($1::name, $2::name, false)",
                      PARAMS(param_text(from), param_text(to)), err);
}

static bool drop_slot(struct wal *wal, const char *name, struct error *err)
{
    return pg_execute(wal->pg, "SELECT pg_drop_replication_slot($1)", PARAMS(param_text(name)), err);
}

/* A copy does not inherit `failover`. */
static bool replace(struct wal *wal, struct slot slot, struct error *err)
{
    const char *name = wal->config->wal.slot;
    const char *copy = slot_copy_name(wal->arena, wal->config);
    if (slot.is_two_phase &&
        !((!slot.has_copy || drop_slot(wal, copy, err)) && copy_slot(wal, name, copy, err) &&
          (!slot.fails_over || phase_allow_failover(wal, copy, err)) && drop_slot(wal, name, err)))
        return false;
    return ((slot.exists && !slot.is_two_phase) || copy_slot(wal, copy, name, err)) &&
           (!slot.fails_over || phase_allow_failover(wal, name, err)) && drop_slot(wal, copy, err);
}

bool two_phase_replace(struct wal *wal, struct error *err)
{
    const char *name = wal->config->wal.slot;
    if (!wal->slot.is_two_phase && !wal->slot.has_copy)
        return true;
    if (!replace(wal, wal->slot, err))
        return error_wrap(err, "replacing two-phase replication slot \"%s\" with an ordinary copy", name);
    log_info("replaced two-phase replication slot \"%s\" with an ordinary copy", name);
    return slot_inspect(wal->pg, wal->config, &wal->slot, err);
}
