/* ${VAR}, ${VAR:-default} and ${file:PATH} inside a value. What they give is not looked at again. */
#pragma once

#include "config/config.h"

enum {
    CONFIG_MAX_BYTES = 1024 * 1024,
};

/* All that loading a config reads from outside, so that a test or a fuzzer can stand in for it. */
struct environment {
    /* NULL when it is not set. */
    const char *(*variable)(const char *name);
    /* The caller frees the result. NULL sets errno. Stops one byte past CONFIG_MAX_BYTES. */
    char *(*file)(const char *path, size_t *size);
};

extern const struct environment real_environment;

struct config *config_parse_in(const struct environment *environment, const char *path, struct slice yaml,
                               struct error *err);

struct substitution {
    const struct environment *environment;
    size_t bytes_left; /* over the whole config, so that repeating a reference cannot exhaust memory */
};

/* The caller frees the result, and puts the position in front of an error. */
char *substitute(struct substitution *substitution, struct slice text, struct error *err);
