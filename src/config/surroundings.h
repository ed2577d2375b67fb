/* All that loading a config reads from outside, so that a test or a fuzzer can stand in for it. */
#pragma once

#include "config/config.h"

enum {
    CONFIG_MAX_BYTES = 1024 * 1024,
};

struct surroundings {
    /* NULL when it is not set. */
    const char *(*variable)(const char *name);
    /* The caller frees the result. NULL sets errno. Stops one byte past CONFIG_MAX_BYTES. */
    char *(*file)(const char *path, size_t *size);
};

extern const struct surroundings real_surroundings;

struct config *config_parse_in(const struct surroundings *surroundings, const char *path, struct slice yaml,
                               struct error *err);
