#pragma once

#include <libpq-fe.h>

#include "base/error.h"

#define SQLSTATE_INVALID_PARAMETER "22023"
#define SQLSTATE_LOCK_NOT_AVAILABLE "55P03"
#define SQLSTATE_NO_PRIVILEGE "42501"
#define SQLSTATE_OBJECT_IN_USE "55006"
#define SQLSTATE_PREREQUISITE "55000"
#define SQLSTATE_QUERY_CANCELED "57014"
#define SQLSTATE_READ_ONLY "25006"
#define SQLSTATE_SERIALIZATION_FAILURE "40001"
#define SQLSTATE_UNDEFINED_COLUMN "42703"
#define SQLSTATE_UNDEFINED_OBJECT "42704"

/* Both return false. What may quote a value is withheld: see redaction.c. */
bool pg_error_from_result(struct error *err, const PGresult *result);
bool pg_error_from_connection(struct error *err, const PGconn *conn);

bool pg_error_is(const struct error *err, const char *sqlstate);
