/* Finds an outbox's tenants in the catalog, and lets a command go through them on one connection. */
#pragma once

#include "config/tenants.h"
#include "postgres/connection.h"

struct found_tenant {
    struct tenant tenant;
    int64_t oid;
};

struct found_tenants {
    struct found_tenant *items; /* in the order of their labels */
    size_t count;
};

/* It takes no lock on any of them. */
bool tenants_discover(struct pg *pg, struct arena *arena, const struct outbox_config *outbox,
                      struct found_tenants *found, struct error *err);

struct tenant_tour {
    const struct outbox_config *outbox;
    const char *purpose;
    struct arena *arena;
    struct found_tenants tenants;
    struct pg *pg;
    struct pg lent;
    struct arena *stop_arena;
};

/* Fails if --outbox has named a tenant that is not there. */
struct tenant_tour *tenant_tour_new(const struct outbox_config *outbox, const char *purpose,
                                    struct error *err);
void tenant_tour_free(struct tenant_tour *tour);
DEFINE_SCOPED_STRUCT(tenant_tour)

/* That tenant's config, until the next call. Whatever connects with it gets the tour's connection. */
const struct outbox_config *tenant_tour_visit(struct tenant_tour *tour, size_t index, struct error *err);

/* For the tenant of such a config. True also if that cannot be found out, so that a closer look says why. */
bool tenant_may_have_rows(const struct outbox_config *tenant);
