/*
 * The schemas that this process has asked for. A thread of the cache's own makes the requests, so that nobody
 * need wait for one. Any thread may call it, and a schema that it gives lasts as long as the process.
 */
#pragma once

#include "config/config.h"
#include "registry/schema.h"

struct schema_answer {
    const struct registered_schema *schema; /* the last that was found; or NULL */
    bool is_fresh;                          /* as was asked */
    usec_t awaited_for; /* how long the registry has been asked, unless it has answered or failed before; else
                           -1 */
    enum fault kind;    /* these two unless it has a fresh schema */
    char reason[320];
};

/*
 * Takes what is there, and has it fetched if it is missing or old. An answer is fresh if the registry was
 * asked after `asked_after`. It waits for the request, though only while that is younger than `patience`.
 */
struct schema_answer schema_look_up(const struct registry_config *config, const char *path,
                                    usec_t asked_after, usec_t patience);
