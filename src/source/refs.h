/* The row_ref of a table's row is its tableoid, ctid, xmin and relfilenode: exact, with or without an id. */
#pragma once

#include "source/compute.h"

/* The four as columns of a query, and how a query on the table makes them. */
#define REF_FILE "coalesce(pg_relation_filenode(tableoid), 0)"
#define REF_COLUMNS "\"outboxd tableoid\", \"outboxd ctid\", \"outboxd xmin\", \"outboxd file\""
#define REF_SELECT                                                                                    \
    "tableoid AS \"outboxd tableoid\", ctid AS \"outboxd ctid\", xmin AS \"outboxd xmin\", " REF_FILE \
    " AS \"outboxd file\""
#define REF_BYTES "(oidsend(tableoid) || tidsend(ctid) || xidsend(xmin) || oidsend(" REF_FILE "))"

enum {
    REF_COLUMN_COUNT = 4,
};

/* From the first columns of a result. */
struct row_ref ref_read(const PGresult *result, int row);
struct slice ref_tableoid(const struct row_ref *ref);
struct slice ref_ctid(const struct row_ref *ref);

/*
 * A query for the POSITION and `columns` of each row that refs_bind() names, if it still exists. `ending`
 * follows a condition on the table.
 */
const char *refs_select(const struct table *table, struct arena *arena, const char *columns,
                        const char *ending);

/* Sets four parameters, which are the query's $2 to $5. */
void refs_bind(struct arena *arena, struct slices refs, struct param *params);
struct slices refs_of(struct arena *arena, struct selection events);

struct supply refs_supply(const struct mapping *mapping, struct arena *arena);

/* A fingerprint's `mapping`, by the types that the columns have now. */
bool mapping_print(struct pg *pg, const struct mapping *mapping, uint32_t *print, struct error *err);

/* Sets the event's fingerprint, once it has its record. */
void event_identify(struct event *event, const struct mapping *mapping, uint32_t print);
