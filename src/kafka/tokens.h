/* Keeps a client supplied with OAUTHBEARER tokens. librdkafka's background thread calls it, idle or not. */
#pragma once

#include <librdkafka/rdkafka.h>

#include "config/config.h"

struct token_supply;

/* It gets a first token, so that an error names the step. It copies what it needs, since a client may outlive
 * its config. */
struct token_supply *token_supply_new(const struct kafka_config *config, struct error *err);

void token_supply_refresh(struct token_supply *supply, rd_kafka_t *handle);

/* Cuts a refresh short, before the handle is destroyed. Free it after that. Both accept NULL. */
void token_supply_cancel(struct token_supply *supply);
void token_supply_free(struct token_supply *supply);
