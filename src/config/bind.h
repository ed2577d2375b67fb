/* Fills a struct from a YAML map, as an option table says. */
#pragma once

#include "config/option.h"

struct binding {
    struct arena *arena;
    const struct option_table *table;
    const struct node *map;
    const struct node_entry **given; /* for each option, the entry that sets it, or NULL */
    struct error *err;
};

bool bind_map(struct arena *arena, const struct option_table *table, const struct node *map, void *target,
              struct error *err);

/* For a table's `finish`. An option that was not given is placed at the map itself. */
bool binding_has(const struct binding *binding, const char *name);
bool binding_require(const struct binding *binding, const char *name);
bool binding_refuse(const struct binding *binding, const char *name, const char *format, ...) PRINTF(3);
