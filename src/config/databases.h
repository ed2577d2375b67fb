#pragma once

#include "config/config.h"

struct database_config {
    struct properties postgres;
    enum pooling pooled;
    bool needs_schema; /* it has an inbox, or outboxd.outbox */
};

struct database_configs {
    struct database_config *items;
    size_t count;
};

/* Each set of connection keywords that an outbox or an inbox uses, once. */
struct database_configs config_databases(struct arena *arena, const struct config *config);

bool config_same_database(const struct database_config *a, const struct database_config *b);
