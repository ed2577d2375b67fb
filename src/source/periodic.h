/* Work that is done to an outbox's table now and then, on a connection of its own. */
#pragma once

#include "loop/task.h"
#include "postgres/table.h"

#define PERIODIC_TIMEOUT (10 * SECOND)

struct periodic_work {
    const char *name;
    const char *doing; /* put in front of its errors */
    /* Called in a transaction on each new connection. The result lives in `arena`, and is given to `step`. */
    void *(*prepare)(struct pg *pg, struct arena *arena, const struct outbox_config *outbox,
                     struct error *err);
    /* Does a bounded piece of the work, and says how long to pause. */
    bool (*step)(void *prepared, struct status *status, usec_t *pause, struct error *err);
};

struct task *periodic_task_new(const struct periodic_work *work, const struct outbox_config *outbox);

/* A partitioned table counts as its partitions. */
struct extent {
    int64_t pages;
    int64_t longest; /* the pages of the largest partition */
    int64_t partitions;
};

bool table_extent(struct pg *pg, const struct table *table, struct extent *extent, struct error *err);
