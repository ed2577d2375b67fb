/*
 * A two-phase slot brings a prepared transaction before its fate is known, and never again once a later
 * position is confirmed. A copy of the slot starts at the same place and brings it at its commit, like any
 * other. So the slot is replaced by its copy, in steps of which each leaves one of the two.
 */
#pragma once

#include "wal/state.h"

/* Does that if it is needed, or finishes it, and inspects the slot again. */
bool two_phase_replace(struct wal *wal, struct error *err);
