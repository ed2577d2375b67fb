#pragma once

#include "kafka/describe.h"
#include "observe/report.h"

/* Tries all that each outbox needs. Without a cluster, the topics are left untried. */
void check_outboxes(struct report *report, const struct config *config, struct clusters *clusters);
