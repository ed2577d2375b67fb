/* ${VAR}, ${VAR:-default} and ${file:PATH} inside a value. What they give is not looked at again. */
#pragma once

#include "config/files.h"

struct substitution {
    struct config_files *files;
    bool is_secret;    /* the value in hand is part of a login */
    size_t bytes_left; /* over the whole config, so that repeating a reference cannot exhaust memory */
};

/* The caller frees the result, and puts the position in front of an error. */
char *substitute(struct substitution *substitution, struct slice text, struct error *err);
