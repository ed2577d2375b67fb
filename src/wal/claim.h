#pragma once

#include "wal/state.h"

bool wal_claim(struct source *source, const struct claim *claim, struct batch *batch, struct error *err);
