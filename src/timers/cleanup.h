/*
 * Deletes the rows that were sent longer ago than `cleanup.after`, a small batch at a time. Any number of
 * relays may do so at once, since each passes over the rows that another has locked.
 */
#pragma once

#include "timers/chore.h"

extern const struct chore cleanup_chore;
