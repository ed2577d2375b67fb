/* Keeps the values of rows and records out of the errors that are logged and shown. */
#pragma once

#include <libpq-fe.h>

#include "base/error.h"

/* Unless `err`, which was read from `result`, is known to quote no value, withholds the server's words. */
void pg_redact(struct error *err, const PGresult *result);
