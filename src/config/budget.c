#include "config/budget.h"

#include <limits.h>
#include <sys/param.h>

#include "config/sources.h"
#include "config/tenants.h"

enum {
    USUAL_LIMIT = 20,
    HIGHEST_DEFAULT = 50, /* half of what PostgreSQL allows by default */
    USUAL_POOL = 7,
    LARGEST_POOL = 65,
};

bool outbox_can_share_lanes(const struct outbox_config *outbox)
{
    return source_kind_of(outbox)->can_share_connections && outbox->delivery == DELIVERY_AT_LEAST_ONCE &&
           !outbox->listen;
}

static struct database_budget *find(struct budgets budgets, const struct properties *postgres)
{
    array_foreach(budget, budgets.items, budgets.count)
        if (config_same_properties(&budget->database.postgres, postgres))
            return budget;
    return NULL;
}

bool budget_has(const struct database_budget *budget, const struct outbox_config *outbox)
{
    return config_same_properties(&budget->database.postgres, &outbox->postgres) && budget->kafka &&
           config_same_kafka(budget->kafka, &outbox->kafka);
}

const struct database_budget *budget_of(struct budgets budgets, const struct outbox_config *outbox)
{
    array_foreach(budget, budgets.items, budgets.count)
        if (budget_has(budget, outbox))
            return budget;
    return NULL;
}

static struct database_budget *provide(struct budgets *budgets, const struct outbox_config *outbox)
{
    struct database_budget *budget = (struct database_budget *)budget_of(*budgets, outbox);
    if (budget)
        return budget;
    budget = find(*budgets, &outbox->postgres);
    if (budget->kafka) {
        budgets->items[budgets->count] =
            (struct database_budget){ budget->config, .database = budget->database };
        budget = &budgets->items[budgets->count++];
    }
    budget->kafka = &outbox->kafka;
    return budget;
}

static void count_outbox(struct database_budget *budget, const struct outbox_config *outbox)
{
    unsigned tasks =
        (unsigned)(budget->config->http_listen.text != NULL) + (outbox->cleanup.column.text != NULL);
    if (outbox_can_share_lanes(outbox))
        tasks += outbox->lanes;
    else
        budget->own += outbox->lanes + source_kind_of(outbox)->replication_slots;
    bool is_endless = outbox_has_tenants(outbox) || budget->sharable == UINT_MAX;
    budget->sharable = is_endless ? UINT_MAX : budget->sharable + tasks;
}

static struct budgets count_needs(struct arena *arena, const struct config *config)
{
    struct database_configs databases = config_databases(arena, config);
    struct budgets budgets = {
        arena_array(arena, struct database_budget, databases.count + config->outbox_count), 0
    };
    /* Each starts with the connection of the schema's timers. */
    array_foreach(database, databases.items, databases.count)
        budgets.items[budgets.count++] = (struct database_budget){ config, .database = *database, .own = 1 };
    array_foreach(outbox, config->outboxes, config->outbox_count)
        count_outbox(provide(&budgets, outbox), outbox);
    array_foreach(inbox, config->inboxes, config->inbox_count)
        find(budgets, &inbox->postgres)->own++;
    return budgets;
}

static const char *keyword_of(const struct database_budget *budget, const char *name, const char *usual)
{
    return property_value(budget->database.postgres, name) ?: usual;
}

static bool is_on_same_server(const struct database_budget *a, const struct database_budget *b)
{
    static const struct property keywords[] = { { "host", "" }, { "hostaddr", "" }, { "port", "5432" } };
    array_foreach(each, keywords, LENGTH(keywords))
        if (strcmp(keyword_of(a, each->name, each->value), keyword_of(b, each->name, each->value)) != 0)
            return false;
    return true;
}

static int compare_sharable(const void *a, const void *b)
{
    unsigned first = (*(struct database_budget *const *)a)->sharable;
    unsigned second = (*(struct database_budget *const *)b)->sharable;
    return (first > second) - (first < second);
}

/* The modest come first, and leave the rest what they do not need. */
static bool plan_server(struct database_budget **budgets, size_t count, unsigned given, struct error *err)
{
    unsigned own = 0;
    unsigned pools = 0;
    array_foreach(budget, budgets, count) {
        own += (*budget)->own;
        pools += (*budget)->sharable > 0;
    }
    unsigned limit = given ?: MIN(MAX(USUAL_LIMIT, own + pools + USUAL_POOL), HIGHEST_DEFAULT);
    unsigned spare = MAX(limit, own + pools) - own;
    qsort((void *)budgets, count, sizeof(struct database_budget *), compare_sharable);
    for (size_t i = 0; i < count; i++) {
        unsigned share = spare / (unsigned)(count - i);
        if (budgets[i]->sharable > share)
            budgets[i]->pool_size = MIN(share, given ? LARGEST_POOL : USUAL_POOL);
        spare -= budget_total(budgets[i]) - budgets[i]->own;
    }
    if (own + pools <= limit)
        return true;
    error_set(
        err, FAULT_CONFIG,
        "this config needs %u connections to one server, and the limit is %u: %u for inboxes, timers, and "
        "outboxes with wal, cursor, exactly_once or listen, and %u to share among the rest",
        own + pools, limit, own, pools);
    return error_hint(err, "set \"max_connections: %u\" or more, if the server has that many to spare",
                      own + pools);
}

bool budgets_plan(struct arena *arena, const struct config *config, struct budgets *budgets,
                  struct error *err)
{
    *budgets = count_needs(arena, config);
    struct database_budget **neighbours = arena_array(arena, struct database_budget *, budgets->count);
    bool fits = true;
    array_foreach(budget, budgets->items, budgets->count) {
        size_t count = 0;
        array_foreach(other, budgets->items, budgets->count)
            if (is_on_same_server(budget, other))
                neighbours[count++] = other;
        if (*neighbours == budget)
            fits &= plan_server(neighbours, count, config->max_connections, err);
    }
    return fits;
}
