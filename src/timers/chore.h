/* Work that is done to an outbox's table now and then, on a connection of its own. */
#pragma once

#include "observe/status.h"
#include "postgres/table.h"

#define CHORE_TIMEOUT (10 * SECOND)

struct chore {
    const char *name;
    const char *doing; /* put in front of its errors */
    /* Called in a transaction on each new connection. The result lives in `arena`, and is given to `step`. */
    void *(*prepare)(struct pg *pg, struct arena *arena, const struct outbox_config *outbox,
                     struct error *err);
    /* Does a bounded piece of the work, and says how long to rest. */
    bool (*step)(void *prepared, struct status *status, usec_t *rest, struct error *err);
};

/* Runs on the calling thread until it is stopped. Every fault is retried. */
void chore_run(const struct chore *chore, const struct outbox_config *outbox, const struct stop *stop,
               struct status_board *board);

struct pg *chore_connect(const struct chore *chore, const struct outbox_config *outbox,
                         const struct stop *stop, struct error *err);

/* A partitioned table counts as its partitions. */
struct extent {
    int64_t pages;
    int64_t longest; /* the pages of the largest partition */
    int64_t partitions;
};

bool chore_measure_table(struct pg *pg, const struct table *table, struct extent *extent, struct error *err);
