#include "cli/tables.h"

#include "cli/output.h"
#include "relay/position.h"
#include "source/discovery.h"

static bool visit_table(const struct outbox_config *config, const char *purpose, table_visitor *visit,
                        void *context, struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    struct stored_position position;
    if (!position_look_up(config, arena, &position, err))
        return false;
    scoped_struct(lookup) lookup = lookup_open(config, purpose, position, err);
    return lookup && visit(lookup, context, err);
}

bool tables_visit(const struct outbox_config *outbox, const char *purpose, usec_t timeout,
                  table_visitor *visit, void *context, struct error *err)
{
    struct outbox_config patient = *outbox;
    patient.claim_timeout = 2 * timeout;
    if (!outbox_has_tenants(outbox))
        return visit_table(&patient, purpose, visit, context, err);

    scoped_struct(tenant_tour) tour = tenant_tour_new(&patient, purpose, err);
    size_t failed = 0;
    for (size_t i = 0; tour && i < tour->tenants.count; i++) {
        const struct outbox_config *tenant = tenant_tour_visit(tour, i, err);
        if (!tenant)
            return false;
        if (visit_table(tenant, purpose, visit, context, err))
            continue;
        if (err->kind != FAULT_OUTBOX)
            return error_wrap(err, "tenant %s", tenant->tenant.label);
        if (failed++ == 0)
            print_note("%s/%s: %s", outbox->name, tenant->tenant.label, err->message);
    }
    return tour && (failed == 0 || error_set(err, FAULT_OUTBOX, "%zu of its tenants cannot be read", failed));
}
