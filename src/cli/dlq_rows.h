/* Makes the record of a whole-row letter anew, from today's config. */
#pragma once

#include "deadletter/joiner.h"
#include "source/mapping.h"

struct row_computer;

/* It connects when it first has work. `topic`, unless NULL, stands for the config's. */
struct row_computer *row_computer_new(const struct outbox_config *outbox, const char *topic);
void row_computer_free(struct row_computer *computer);
DEFINE_SCOPED_STRUCT(row_computer)

/* Replaces the letter's record. FAULT_ROW means that this row fails still, and that others may not. */
bool row_computer_restore(struct row_computer *computer, struct dead_letter *letter, struct error *err);
