/* Asks how far a consumer group has come, without joining it. */
#pragma once

#include "kafka/describe.h"

struct group_lag {
    int64_t offsets; /* that are left; a partition that the group has never read counts whole */
    size_t partitions;
};

/* Topics that the cluster lacks are left out. For `owner`, which may be NULL, see offsets_check_owner(). */
bool group_measure(const struct cluster *cluster, const char *group, struct names topics, const char *owner,
                   struct group_lag *lag, struct error *err);
