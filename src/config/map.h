/* What YAML asks of a map and libyaml leaves to its caller. */
#pragma once

#include "config/node.h"

/* Refuses a repeated key, and replaces `<<` by those of its entries that the map does not have itself. */
bool map_complete(struct arena *arena, struct node *map, struct error *err);
