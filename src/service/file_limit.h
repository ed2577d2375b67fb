/* The limit on open files. Each lane has a Kafka client, which takes a pipe and a socket for each broker. */
#pragma once

#include "config/config.h"

/* The usual soft limit is there for select(), which nothing here calls. */
void files_raise_limit(void);

/* Where the cluster has not been asked, `brokers` is 0 and those in the config are counted. */
bool files_suffice(const struct config *config, size_t brokers, struct error *err);
