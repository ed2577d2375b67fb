/* The topics that sagas' definitions name. */
#pragma once

#include "kafka/describe.h"
#include "observe/report.h"
#include "postgres/connection.h"

/* Gives rows of a saga, a step and a topic. The step is NULL for the topic of the replies. */
#define SAGA_TOPICS_SQL "SELECT saga, step, topic FROM outboxd.saga_topics()"

void check_sagas(struct report *report, const struct config *config, struct clusters *clusters);
