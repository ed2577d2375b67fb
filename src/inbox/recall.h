/*
 * A claim that 0.1 stored has only an id. When a record with a source meets one, the earlier records in Kafka
 * say which event the claim was for.
 */
#pragma once

#include "inbox/state.h"

#define SQLSTATE_NEEDS_RECALL "OB001"

/* Reads further back than the last call. At the topics' start it sets `has_recalled_all`. */
bool recall_more(struct inbox *inbox, struct error *err);
