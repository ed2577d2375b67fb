/* The tokens of MSK and RDS: URLs that are signed in advance, by Signature Version 4. Any thread may ask. */
#pragma once

#include "login/asking.h"
#include "login/credentials.h"

/* `broker` may tell the region. */
bool aws_msk_token(const struct aws_config *config, const char *broker, const atomic_bool *is_cancelled,
                   struct arena *arena, struct credentials *token, struct error *err);

/* A password for connections with those keywords, good for a quarter of an hour; or NULL. */
const char *aws_rds_password(struct properties keywords, struct arena *arena, struct error *err);
