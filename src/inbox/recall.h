/*
 * A claim that 0.1 stored has only an id. When a record with a source meets one, the earlier records in Kafka
 * say which event the claim was for. If they are gone, nothing can tell whether it is a repeat, so it is
 * dead-lettered.
 */
#pragma once

#include "inbox/state.h"

#define SQLSTATE_NEEDS_RECALL "OB001"
#define SQLSTATE_MAY_BE_REPEAT "OB002"

/* Reads further back than the last call. At the topics' start it sets `has_recalled_all`. */
bool recall_more(struct inbox *inbox, struct error *err);
