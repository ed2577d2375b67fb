/* Bearer tokens from an OAuth endpoint or a file. Any thread may ask. */
#pragma once

#include "login/asking.h"
#include "login/credentials.h"

/* `expires` is when to ask again at the latest. */
bool oauth_token(const struct oauth_config *config, const atomic_bool *is_cancelled, struct arena *arena,
                 struct credentials *token, struct error *err);
