/* What no single key decides: defaults that follow from other keys, and checks across keys and outboxes. */
#pragma once

#include "config/bind.h"

bool finish_outbox(const struct binding *binding, void *target);
