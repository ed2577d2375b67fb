/*
 * Hands the bookmark from one reading of the slot to the next. The thread keeps it in memory, through any
 * outage. For another thread or relay it is stored in a large object, which any role may create, and only
 * while it says more than the slot's position does. Without it, rows are repeated, and none is lost.
 */
#pragma once

#include "wal/state.h"

/* Sets the bookmark for the backfill if the slot is marked, and otherwise for the stream. */
bool progress_recall(struct wal *wal, struct error *err);

/* Removes a stored bookmark that the slot's position has passed. */
bool progress_tidy(struct wal *wal, struct error *err);

/* Notes what has been sent so far, for which it needs the window. `pg` may be broken. */
void progress_keep(struct wal *wal, struct pg *pg);
