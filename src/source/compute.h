/* Has PostgreSQL compute the records of known rows, within the batch limits, and finds the rows that fail. */
#pragma once

#include "source/mapping.h"

#define POSITION "\"outboxd position\""

enum {
    SMALLEST_LIMIT = 32, /* rows in a claim, unless they are large */
};

size_t compute_row_limit(const struct outbox_config *config, const struct batch *batch);
size_t compute_byte_limit(const struct outbox_config *config, const struct batch *batch);

/* Measuring a row means computing it, so the limit grows with the backlog and shrinks with rows' size. */
size_t compute_next_limit(const struct outbox_config *config, const struct batch *batch);

/* How a query gets at the rows of some events. */
struct supply {
    /* Selects each row's POSITION among them, from 1, and the mapping's `carried`. */
    const char *sql;
    /* Sets $2 to at most $5, in params[0] to params[3]. */
    void (*bind)(const struct supply *supply, struct arena *arena, struct selection events,
                 struct param *params);
    const void *context;
};

struct computation {
    struct pg *pg; /* inside a transaction */
    const struct mapping *mapping;
    struct supply supply;
    struct batch *batch;
    size_t inline_bytes; /* a larger record is measured first, and fetched if there is room */
    int64_t *sizes;      /* beside the events */
};

struct computation computation_start(struct pg *pg, const struct mapping *mapping, struct supply supply,
                                     struct batch *batch, size_t inline_bytes);

/* The first pass, for a caller that already has a mapping_select()'s rows. `column` holds the size. */
void compute_from_result(struct computation *computation, struct event *event, const PGresult *result,
                         int row, int column);

/* The first pass otherwise. If finding failures takes long, it cuts the batch short. */
bool compute_small(struct computation *computation, struct error *err);

/* Whether the second has anything to do. */
bool compute_has_large(const struct computation *computation);

/* The second pass: cuts the batch to batch_bytes, and fetches the large records that remain. */
bool compute_large(struct computation *computation, struct error *err);
