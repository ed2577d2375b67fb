/* The overview's inboxes and schemas. A daemon that has none says nothing of them in its metrics. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "observe/overview.h"

void patterns_write_metrics(FILE *out, const struct overview *overview);

/* The totals of one schema, for /status. */
json_t *patterns_schema_json(const struct schema_figures *schema);
