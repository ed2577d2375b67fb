/* Finds AWS's credentials where its own tools would, by the same environment variables. Any thread may ask.
 */
#pragma once

#include "login/asking.h"
#include "login/credentials.h"

/* It has a region. */
bool aws_credentials(const struct aws_config *config, const atomic_bool *is_cancelled, struct arena *arena,
                     struct credentials *credentials, struct error *err);

/* NULL if it is unset or empty. */
const char *aws_variable(const char *name);
