#pragma once

#include "config/bind.h"

/* The `finish` of an inbox's option table. */
bool finish_inbox(const struct binding *binding, void *target);
