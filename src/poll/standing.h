#pragma once

#include "source/lookup.h"

bool poll_prepare_lookup(struct lookup *lookup, struct error *err);
