/* The query for the first rows that a claim may take. */
#pragma once

#include "poll/poll.h"

/* Ids above the first, and up to the second. It may be narrowed only for a table that can have a floor. */
struct id_range {
    int64_t above;
    int64_t up_to;
};

#define ALL_IDS ((struct id_range){ NO_FLOOR, INT64_MAX })

const char *rows_select(const struct poller *poller, struct arena *arena, const struct claim *claim,
                        struct id_range range, const char *columns);

/* The same without computing any value: for every lane, and blind to held keys and topics. */
const char *rows_select_unrouted(const struct poller *poller, struct arena *arena, const struct claim *claim,
                                 const char *columns);

/* Their parameters. `cap` is $1, for a mapping_select() around them. */
const struct param *rows_params(struct arena *arena, const struct claim *claim, size_t cap, size_t limit);
