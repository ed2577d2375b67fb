/* How dlq prints letters. */
#pragma once

#include "cli/output.h"
#include "deadletter/joiner.h"
#include "deadletter/verdicts.h"

/* A letter and what only its mailbox knows of it. */
struct filed_letter {
    const char *owner;
    enum letter_state state;
    const struct dead_letter *letter;
};

struct grid *letters_grid_new(void);
void letters_grid_add(struct grid *grid, const struct filed_letter *filed);

void letter_print(const struct filed_letter *filed);

/* Without `in_full`, it leaves out the headers and the payload. */
json_t *letter_json(const struct filed_letter *filed, bool in_full);
