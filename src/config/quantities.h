#pragma once

#include <stdbool.h>

#include "base/clock.h"

/* A duration as the config would have it, for the command line. */
bool duration_from_text(const char *text, usec_t *result);
