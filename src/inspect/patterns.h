/* For `init`: finds the tables that are copies of one another, and patterns for them. */
#pragma once

#include "inspect/discover.h"

/*
 * The patterns that match `first` and the later candidates that are like it, and no other table. It marks
 * those in `is_covered`, beside the candidates. None unless there are several.
 */
struct names patterns_for(struct pg *pg, struct arena *arena, struct candidates tables, size_t first,
                          bool *is_covered);
