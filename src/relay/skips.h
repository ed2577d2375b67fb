/* The rows that an operator wants dead-lettered now. Any thread may call these. */
#pragma once

#include "source/batch.h"

/*
 * Has the outbox's lanes try their held rows again, and give up the one with that row id or event id, which
 * may be empty. The request lapses unless it is repeated every second or so. True once the row is a letter.
 */
bool skips_ask(const char *outbox, const char *id, uint64_t *letter);

/* The id that is asked for, or NULL. `*serial` changes with each new request. */
const char *skips_find(const char *outbox, struct arena *arena, uint64_t *serial);

/* A round may outlast its request, so it says which it served. */
void skips_note_letter(uint64_t serial, uint64_t letter);
