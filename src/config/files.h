/* The files that a config was made from, so that those with secrets can be watched. */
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

struct config_files {
    const struct environment *environment;
    struct arena *arena;
    const char *path; /* these two are the config's own */
    struct slice yaml;
    struct config_file *first;
    const struct config_files *earlier; /* while the secrets are being renewed */
};

/* Each file is read once. Null sets errno. */
struct slice files_read(struct config_files *files, const char *path, bool is_secret);

/* A hash of the certificates and keys that the properties name, which are watched from now on. */
uint64_t files_watch_tls(struct config_files *files, struct properties kafka_properties);
