#pragma once

#include "source/kind.h"

/* The part of `status` that a source gives, for an outbox with `tables`: the sum, and "tenants". */
bool status_of_tenants(const struct outbox_config *outbox, struct source_report *report, struct error *err);
