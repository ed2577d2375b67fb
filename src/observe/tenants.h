/* What there is to say of many tenants: how many, and which are worst off. No I/O. */
#pragma once

#include "observe/json.h"
#include "observe/status.h"

enum {
    TENANTS_SHOWN = 20,
};

struct tenant_summary {
    char name[160]; /* printable, like the error */
    enum state state;
    struct backlog backlog;
    size_t held;
    char error[384];
};

struct tenants_summary {
    size_t count;
    size_t owned; /* by this relay */
    size_t in_trouble;
    size_t behind;
    struct tenant_summary worst[TENANTS_SHOWN]; /* those in trouble, and then by their backlog */
    size_t shown;
};

/* For one that is behind or in trouble. `error` may be NULL. */
void tenants_note(struct tenants_summary *tenants, const char *name, enum state state, struct backlog backlog,
                  size_t held, const char *error);

/* One whose rows are unknown makes the total an estimate. */
void backlog_add(struct backlog *total, struct backlog part);

json_t *tenants_json(const struct tenants_summary *tenants);
