#include "relay/sizing.h"

#include <sys/param.h>

enum {
    FEWEST_BYTES = 16 << 10,
    /* Past this, more memory buys no more speed. */
    MOST_GROWN_BYTES = 2 << 20,
    /* So that a round which is suddenly ten times as slow still ends in time. */
    ROUNDS_PER_TIMEOUT = 20,
};

struct claim_size claim_size_at_first(const struct outbox_config *config)
{
    return (struct claim_size){ config->batch_size, config->batch_bytes };
}

void claim_size_follow_link(struct claim_size *size, const struct outbox_config *config, size_t bytes,
                            usec_t took)
{
    if (took > config->claim_timeout / 5 * 3)
        size->bytes = MAX(bytes / 2, FEWEST_BYTES);
    else if (took < config->claim_timeout / 8 && bytes >= size->bytes / 4)
        size->bytes = MIN(2 * size->bytes, config->batch_bytes);
}

void claim_size_follow_round(struct claim_size *size, const struct outbox_config *config, size_t settled_rows,
                             size_t bytes, usec_t took)
{
    /* In a pool, a long turn would keep the other tables waiting. */
    size_t most = config->lent_connection ? 0 : config->largest_batch / config->lanes;
    size_t in_time =
        settled_rows * (size_t)(config->claim_timeout / ROUNDS_PER_TIMEOUT) / (size_t)MAX(took, 1);
    size_t in_memory = settled_rows * MOST_GROWN_BYTES / MAX(bytes, 1);
    size->rows = MAX(MIN(MIN(2 * settled_rows, most), MIN(in_time, in_memory)), config->batch_size);
}
