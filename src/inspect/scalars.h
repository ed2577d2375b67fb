/* Writes users' text into YAML so that the config's loader reads the same text back. */
#pragma once

#include <stdio.h>

#include "base/arena.h"

/* Quoted if it has to be, and with `${` escaped. */
const char *yaml_scalar(struct arena *arena, const char *text);

/* One line, whatever is in the text. */
void yaml_comment(FILE *out, const char *format, ...) PRINTF(2);
