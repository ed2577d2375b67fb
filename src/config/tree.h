/* From YAML text to nodes, within limits on size, depth and aliases. */
#pragma once

#include "config/node.h"
#include "config/surroundings.h"

/* In the result, values are substituted, `<<` is merged, and no map repeats a key. */
const struct node *tree_parse(struct arena *arena, const struct surroundings *surroundings, const char *path,
                              struct slice yaml, struct error *err);
