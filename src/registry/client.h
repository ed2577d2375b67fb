/* The requests to a schema registry. It belongs to one thread, and waits for each answer. */
#pragma once

#include <stdatomic.h>

#include "config/config.h"
#include "registry/schema.h"

/* Below the registry's URL. A NULL version is the latest. */
const char *path_of_version(struct arena *arena, struct slice subject, const char *version);

/*
 * With all that it refers to. The error is FAULT_TOPIC if the registry has no such schema or none that can be
 * read, and otherwise FAULT_OUTAGE. It ends soon once `is_cancelled` is set.
 */
struct registered_schema *registry_fetch(const struct registry_config *config, const char *path,
                                         const atomic_bool *is_cancelled, struct error *err);
