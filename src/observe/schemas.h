/* The figures of the overview's schemas, as metrics and as JSON. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "observe/overview.h"

void schemas_write_metrics(FILE *out, const struct overview *overview);

/* The totals of one schema, for /status. */
json_t *schemas_json_of(const struct schema_figures *schema);
