#include "cli/status_tenants.h"

#include "observe/tenants.h"
#include "source/backlog.h"
#include "source/discovery.h"

bool status_of_tenants(const struct outbox_config *outbox, struct source_report *report, struct error *err)
{
    scoped_struct(tenant_tour) tour = tenant_tour_new(outbox, "status", err);
    if (!tour)
        return false;
    struct tenants_summary tenants = { .count = tour->tenants.count };
    struct backlog total = { .oldest_age = -1, .wal_bytes = -1 };
    for (size_t i = 0; i < tenants.count; i++) {
        const struct outbox_config *tenant = tenant_tour_visit(tour, i, err);
        if (!tenant)
            return false;
        if (!tenant_may_have_rows(tenant))
            continue;
        struct backlog backlog = BACKLOG_UNKNOWN;
        bool is_measured = backlog_measure(tenant->lent_connection, tenant, &backlog, err);
        backlog_add(&total, backlog);
        if (!is_measured || backlog.rows > 0)
            tenants_note(&tenants, tenant->tenant.label, is_measured ? STATE_RELAYING : STATE_STOPPED,
                         backlog, 0, is_measured ? NULL : err->message);
    }
    total.oldest_age = total.rows == 0 ? 0 : total.oldest_age;
    report->backlog = total;
    json_object_set_new(report->json, "tenants", tenants_json(&tenants));
    return true;
}
