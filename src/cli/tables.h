/* Lets a command look into an outbox's table, or into each of its tenants'. */
#pragma once

#include "source/lookup.h"

typedef bool table_visitor(struct lookup *lookup, void *context, struct error *err);

/* `timeout` is for a statement. It goes on past a tenant that is broken, and then fails. */
bool tables_visit(const struct outbox_config *outbox, const char *purpose, usec_t timeout,
                  table_visitor *visit, void *context, struct error *err);
