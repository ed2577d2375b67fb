/* Values for the JSON that we write ourselves. */
#pragma once

#include <jansson.h>

#include "base/memory.h"

DEFINE_SCOPED(json_t, json_decref)

/* Made printable, since jansson refuses what is not UTF-8. NULL gives null. */
json_t *json_printable(const char *text);

/* null when negative. */
json_t *json_known(double figure);

/* Releases `value`. The caller frees the text. */
char *json_finish(json_t *value);
