#include "inbox/standing.h"

#include <sys/param.h>

#include "base/backoff.h"
#include "base/text.h"

size_t standing_allowance(const struct standing *standing)
{
    return standing->suspects ? (standing->suspects + 1) / 2 : SIZE_MAX;
}

void standing_pass(struct standing *standing, size_t count)
{
    *standing = (struct standing){ .suspects = standing->suspects - MIN(count, standing->suspects) };
}

void standing_suspect(struct standing *standing, size_t count)
{
    standing->suspects = count;
}

void standing_hold(struct standing *standing, const struct error *cause, const struct retry_config *retry,
                   usec_t now, unsigned *seed)
{
    standing->suspects = 1;
    standing->failures++;
    standing->attempts += cause->kind == FAULT_ROW;
    standing->kind = cause->kind;
    text_copy(standing->reason, sizeof standing->reason, cause->message);
    standing->due = now + backoff_delay(retry->initial, retry->max, standing->failures, seed);
}

size_t pace_next(size_t limit, size_t most, size_t count, usec_t took, usec_t aim)
{
    size_t fitting = count * (size_t)aim / (size_t)MAX(took, 1);
    if (took > aim)
        return MAX(fitting, 1);
    return MIN(MAX(limit, MIN(fitting, 4 * count)), most);
}
