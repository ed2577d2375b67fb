/* Places in the config file, and the errors that point at them. */
#pragma once

#include "base/error.h"

/* Lines and columns count from 1. */
struct position {
    const char *path;
    size_t line;
    size_t column;
};

/* Sets a FAULT_CONFIG error that starts "FILE:LINE:COLUMN: ", and returns false. */
bool refuse_at(struct error *err, struct position position, const char *format, ...) PRINTF(3);
