#include "deadletter/quota.h"

#include <sys/param.h>

#include "base/memory.h"

size_t quota_left(const struct quota *quota, usec_t now)
{
    size_t spent = 0;
    array_foreach(bucket, quota->recent, LENGTH(quota->recent))
        if (now / SECOND - bucket->second < QUOTA_SECONDS)
            spent += bucket->spent;
    return quota->per_minute - MIN(spent, quota->per_minute);
}

void quota_spend(struct quota *quota, size_t letters, usec_t now)
{
    int64_t second = now / SECOND;
    __auto_type bucket = &quota->recent[second % QUOTA_SECONDS];
    bucket->spent = (bucket->second == second ? bucket->spent : 0) + letters;
    bucket->second = second;
}
