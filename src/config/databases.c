#include "config/databases.h"

#include "config/compare.h"

static void add(struct database_configs *databases, struct database_config added)
{
    array_foreach(known, databases->items, databases->count)
        if (config_same_properties(&known->postgres, &added.postgres)) {
            known->needs_schema |= added.needs_schema;
            known->pooled = known->pooled == POOLING_DETECT ? added.pooled : known->pooled;
            return;
        }
    databases->items[databases->count++] = added;
}

struct database_configs config_databases(struct arena *arena, const struct config *config)
{
    struct database_configs databases = {
        .items = arena_array(arena, struct database_config, config->outbox_count + config->inbox_count),
    };
    array_foreach(outbox, config->outboxes, config->outbox_count)
        add(&databases, (struct database_config){ outbox->postgres, outbox->pooled,
                                                  strcmp(outbox->table.text, SCHEMA_OUTBOX) == 0 });
    array_foreach(inbox, config->inboxes, config->inbox_count)
        add(&databases, (struct database_config){ inbox->postgres, inbox->pooled, true });
    return databases;
}

bool config_same_database(const struct database_config *a, const struct database_config *b)
{
    return config_same_properties(&a->postgres, &b->postgres) && a->pooled == b->pooled &&
           a->needs_schema == b->needs_schema;
}
