/* How much a lane claims at a time. No I/O. */
#pragma once

#include "config/config.h"

struct claim_size {
    size_t rows;
    size_t bytes;
};

struct claim_size claim_size_at_first(const struct outbox_config *config);

/* After fetching so many bytes. A claim that the link cannot carry in time leaves none for Kafka. */
void claim_size_follow_link(struct claim_size *size, const struct outbox_config *config, size_t bytes,
                            usec_t took);

/* After a whole round. A larger batch spreads its round trips over more rows, so it grows under a backlog. */
void claim_size_follow_round(struct claim_size *size, const struct outbox_config *config, size_t settled_rows,
                             size_t bytes, usec_t took);
