/*
 * How max_connections is spent. While every lane, measurer and cleaner of a database can have a thread and a
 * connection of its own, it has. Otherwise those that need no session share a pool.
 */
#pragma once

#include "config/config.h"

struct database_budget {
    const struct config *config;
    struct database_config database;
    const struct kafka_config *kafka; /* a pool has producers for one cluster, so each has its own budget */
    unsigned own;                     /* connections that cannot be shared */
    unsigned sharable;                /* tasks; UINT_MAX with tenants */
    unsigned pool_size;               /* 0 if each of those has a connection */
};

struct budgets {
    struct database_budget *items;
    size_t count;
};

/* Fails, with the sum, if a server's cannot be met. The budgets are filled in all the same. */
bool budgets_plan(struct arena *arena, const struct config *config, struct budgets *budgets,
                  struct error *err);

bool budget_has(const struct database_budget *budget, const struct outbox_config *outbox);
const struct database_budget *budget_of(struct budgets budgets, const struct outbox_config *outbox);

static inline unsigned budget_total(const struct database_budget *budget)
{
    return budget->own + (budget->pool_size ?: budget->sharable);
}

bool outbox_can_share_lanes(const struct outbox_config *outbox);

static inline bool budget_pools_lanes(const struct database_budget *budget,
                                      const struct outbox_config *outbox)
{
    return budget->pool_size > 0 && outbox_can_share_lanes(outbox) && !outbox->paused;
}
