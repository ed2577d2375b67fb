/* What no single key decides: defaults that follow from other keys, and checks across keys and outboxes. */
#pragma once

#include "config/bind.h"

bool finish_outbox(const struct binding *binding, void *target);

/* Inboxes share these. */
const char *default_topic(struct arena *arena, const char *prefix, const char *name);
bool check_topic_name(const struct binding *binding, const char *key, const char *name);
bool check_retry(const struct binding *binding, const struct retry_config *retry);

/* Without its schema and SQL's quotes. */
const char *bare_table_name(struct arena *arena, const char *table);
