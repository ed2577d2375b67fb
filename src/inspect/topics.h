#pragma once

#include "kafka/describe.h"
#include "source/kind.h"

void check_topics(struct inspection *in, struct cluster *cluster);
void check_inbox_topics(struct inspection *in, const struct inbox_config *inbox, struct cluster *cluster);
