#include "observe/tenants.h"

#include <sys/param.h>

#include "base/text.h"

static bool is_worse_off(const struct tenant_summary *a, const struct tenant_summary *b)
{
    bool is_troubled = state_is_trouble(a->state);
    return is_troubled != state_is_trouble(b->state) ? is_troubled : a->backlog.rows > b->backlog.rows;
}

static void copy_printable(char *to, size_t capacity, const char *text)
{
    scoped(char) printable = text_printable(slice_of(text ?: ""));
    text_copy(to, capacity, printable);
}

void tenants_note(struct tenants_summary *tenants, const char *name, enum state state, struct backlog backlog,
                  size_t held, const char *error)
{
    ++*(state_is_trouble(state) ? &tenants->in_trouble : &tenants->behind);
    struct tenant_summary tenant = { .state = state, .backlog = backlog, .held = held };
    size_t at = tenants->shown;
    while (at > 0 && is_worse_off(&tenant, &tenants->worst[at - 1]))
        at--;
    if (at == TENANTS_SHOWN)
        return;
    copy_printable(tenant.name, sizeof tenant.name, name);
    copy_printable(tenant.error, sizeof tenant.error, error);
    tenants->shown = MIN(tenants->shown + 1, TENANTS_SHOWN);
    memmove(&tenants->worst[at + 1], &tenants->worst[at], (tenants->shown - 1 - at) * sizeof tenant);
    tenants->worst[at] = tenant;
}

void backlog_add(struct backlog *total, struct backlog part)
{
    total->rows += MAX(part.rows, 0);
    total->estimated |= part.estimated || part.rows < 0;
    total->oldest_age = MAX(total->oldest_age, part.oldest_age);
}

json_t *tenants_json(const struct tenants_summary *tenants)
{
    json_t *worst = json_array();
    array_foreach(tenant, tenants->worst, tenants->shown)
        json_array_append_new(
            worst,
            json_pack("{ss ss so so sI ss?}", "name", tenant->name, "state", state_name(tenant->state),
                      "backlog", json_known((double)tenant->backlog.rows), "oldest_pending_age_seconds",
                      json_known((double)tenant->backlog.oldest_age / SECOND), "held_count",
                      (json_int_t)tenant->held, "error", *tenant->error ? tenant->error : NULL));
    return json_pack("{sI sI sI so}", "count", (json_int_t)tenants->count, "in_trouble",
                     (json_int_t)tenants->in_trouble, "behind", (json_int_t)tenants->behind, "worst", worst);
}
