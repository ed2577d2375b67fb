/* From standing by to streaming: taking the slot, or creating it and sending the rows that are older. */
#pragma once

#include "wal/state.h"

/* Leaves PHASE_STANDBY, unless another relay has the outbox or another program the slot. */
bool phase_take_over(struct wal *wal, struct error *err);

/* Goes on to the next phase if this one is over. It does not wait for that. */
bool phase_advance(struct wal *wal, struct error *err);

/* Reads what has arrived, until the window has `count` rows or is full. `dry` says that there was no more. */
bool phase_read(struct wal *wal, size_t count, bool *dry, struct error *err);

/* What to wait on for more, or -1. */
int phase_socket(const struct wal *wal);
