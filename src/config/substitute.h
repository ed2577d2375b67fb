/* ${VAR}, ${VAR:-default} and ${file:PATH} inside a value. What they give is not looked at again. */
#pragma once

#include "config/surroundings.h"

struct substitution {
    const struct surroundings *surroundings;
    size_t bytes_left; /* over the whole config, so that repeating a reference cannot exhaust memory */
};

/* The caller frees the result, and puts the position in front of an error. */
char *substitute(struct substitution *substitution, struct slice text, struct error *err);
