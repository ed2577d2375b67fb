#pragma once

#include "wal/state.h"

bool wal_claim(struct source *source, const struct claim *claim, struct batch *batch, struct error *err);

/* Takes the events that Kafka has confirmed out of the window. */
void wal_release(struct wal *wal, struct batch *batch);
