/* What `init` cannot know, it leaves blank. */
#pragma once

#include "config/node.h"

#define BLANK "<FILL IN>"

/* Fails at the first blank, and names the others. Some, as in `queue = '<FILL IN>'`, would pass for SQL. */
bool blanks_refuse(struct arena *arena, const struct node *root, struct error *err);
