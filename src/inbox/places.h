/*
 * Where an inbox is in each partition. The database keeps that with the handler's own writes, so it is right
 * when the group's offset has expired, or lags after a crash, or leads after a restore.
 */
#pragma once

#include "inbox/state.h"

/* The first so many records of a partition. */
struct share {
    struct intake *intake;
    size_t count;
};

/* Decides where the partitions that are new to this daemon start. One that cannot be asked is left for later.
 */
bool places_start(struct inbox *inbox, struct error *err);

/* For handler_call(): the places once these records are done with. */
const char *places_after(struct arena *arena, const struct share *shares, size_t count);

/* Stores those that have moved without the handler: past a dead letter, or a transaction's marker. */
bool places_catch_up(struct inbox *inbox, struct error *err);
