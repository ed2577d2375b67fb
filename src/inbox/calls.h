/*
 * An inbox with `url`. Each partition's first records have a call each, and the first unfinished call of each
 * key has its turn. A transaction before a call asks whether it is needed, and one after it stores its claim.
 */
#pragma once

#include "inbox/state.h"

/* In place of inbox_round(). It waits a moment for answers, and sets the task's `wake`. */
bool calls_round(struct inbox *inbox, struct error *err);

/* When the partitions are gone or going. Calls under way get a moment to end, so that they are not repeated.
 */
void calls_end(struct inbox *inbox);

/* What keeps all calls back, or NULL. */
const struct error *calls_trouble(const struct inbox *inbox);

/* Makes one call, and waits for it. */
bool calls_replay(struct handler *handler, const struct message *letter, struct error *err);
