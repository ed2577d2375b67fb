/* Drafts the config of one table. A column's name may prompt a suggestion in a comment, and never a setting.
 */
#pragma once

#include "postgres/table.h"

/* Writes the keys after `table`, with their comments, not indented. */
void draft_outbox(FILE *out, struct pg *pg, const struct table *table);
