/* Whether two loadings of a config mean the same. Where in the file a key stands does not count. */
#pragma once

#include "config/config.h"

bool config_same_outbox(const struct outbox_config *a, const struct outbox_config *b);
bool config_same_inbox(const struct inbox_config *a, const struct inbox_config *b);
bool config_same_properties(const struct properties *a, const struct properties *b);
bool config_same_kafka(const struct kafka_config *a, const struct kafka_config *b);
