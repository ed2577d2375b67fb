#pragma once

#include "kafka/describe.h"
#include "observe/report.h"

/* Tries all that each inbox needs, and calls no handler. Without a cluster, the topics are left untried. */
void check_inboxes(struct report *report, const struct config *config, struct clusters *clusters);
