/* The last few minutes of each outbox, so that the page has something to plot when it opens. No I/O. */
#pragma once

#include "observe/overview.h"

#define HISTORY_STEP (2 * SECOND)

enum {
    HISTORY_POINTS = 150,
};

/* Starts zeroed. */
struct history {
    struct series *series;
    usec_t last_taken;
};

/* Does nothing until a step has passed. Forgets the outboxes that are gone. */
void history_record(struct history *history, const struct overview *overview, usec_t now);

/* The caller frees it. */
char *history_json(const struct history *history);

void history_clear(struct history *history);
