#include "inbox/partition_state.h"

#include <sys/param.h>

#include "base/backoff.h"
#include "base/text.h"

size_t partition_allowance(const struct partition_state *state)
{
    return state->suspects ? (state->suspects + 1) / 2 : SIZE_MAX;
}

void partition_pass(struct partition_state *state, size_t count)
{
    *state = (struct partition_state){ .suspects = state->suspects - MIN(count, state->suspects),
                                       .stored_offset = state->stored_offset };
}

void partition_suspect(struct partition_state *state, size_t count)
{
    state->suspects = count;
}

void partition_hold(struct partition_state *state, const struct error *cause,
                    const struct retry_config *retry, usec_t now, unsigned *seed)
{
    state->suspects = 1;
    state->failures++;
    state->attempts += cause->kind == FAULT_ROW;
    state->kind = cause->kind;
    text_copy(state->reason, sizeof state->reason, cause->message);
    state->due = now + backoff_delay(retry->initial, retry->max, state->failures, seed);
}

size_t pace_next(size_t limit, size_t most, size_t count, usec_t took, usec_t aim)
{
    size_t fitting = count * (size_t)aim / (size_t)MAX(took, 1);
    if (took > aim)
        return MAX(fitting, 1);
    return MIN(MAX(limit, MIN(fitting, 4 * count)), most);
}
