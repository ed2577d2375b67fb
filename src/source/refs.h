/* A table's row_ref is its partition, its place there and its writer: exact, with or without an id. */
#pragma once

#include "source/compute.h"

/* The three as columns of a query, and how a query on the table makes them. */
#define REF_COLUMNS "\"outboxd partition\", \"outboxd place\", \"outboxd writer\""
#define REF_SELECT "tableoid AS \"outboxd partition\", ctid AS \"outboxd place\", xmin AS \"outboxd writer\""
#define REF_BYTES "(oidsend(tableoid) || tidsend(ctid) || xidsend(xmin))"

enum {
    REF_COLUMN_COUNT = 3,
};

/* From the first columns of a result. */
struct row_ref ref_read(const PGresult *result, int row);
struct slice ref_partition(const struct row_ref *ref);
struct slice ref_place(const struct row_ref *ref);

/*
 * A query for the POSITION and `columns` of each row that refs_bind() names, if it still exists. `ending`
 * follows a condition on the table.
 */
const char *refs_select(const struct table *table, struct arena *arena, const char *columns,
                        const char *ending);

/* Sets three parameters, which are the query's $2 to $4. */
void refs_bind(struct arena *arena, struct slices refs, struct param *params);
struct slices refs_of(struct arena *arena, struct selection events);

struct supply refs_supply(const struct mapping *mapping, struct arena *arena);

/* Call it once the record is made. */
struct identity ref_identify(const struct mapping *mapping, const struct event *event);
