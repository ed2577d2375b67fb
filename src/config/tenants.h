/* An outbox with `tables` stands for each table that its patterns match. Such a table is a tenant. */
#pragma once

#include "config/config.h"

static inline bool outbox_has_tenants(const struct outbox_config *outbox)
{
    return outbox->tables.count > 0 && !outbox->tenant.label;
}

/* False unless it is two names with a dot between, each of which may be quoted. */
bool table_name_split(struct arena *arena, const char *text, const char **schema, const char **table);

/* Whatever --outbox says. A pattern matches as it is typed, and its unquoted parts in lower case too.
 * A NULL table is any. */
bool outbox_matches(const struct outbox_config *outbox, const char *schema, const char *table);

/* Whether --outbox leaves that tenant in. */
bool outbox_is_narrowed_to(const struct outbox_config *outbox, const char *schema, const char *table);

/* Whether some tenant could go by that name, which is a schema's, or a table's with its schema. */
bool outbox_may_have_tenant(const struct outbox_config *outbox, const char *name);

/* The outbox as that one tenant has it. It borrows from both. */
struct outbox_config *tenant_config(struct arena *arena, const struct outbox_config *outbox,
                                    struct tenant tenant);
