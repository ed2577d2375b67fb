/* Rows that are not in the table but come as JSON objects, whose members are named for its columns. */
#pragma once

#include "source/compute.h"

/*
 * A row with a byte that has no UTF-8 form starts with this member, which names the database's encoding. Each
 * of its bytes past ASCII is then JSON_ROW_BYTE and two hexadecimal digits: half a surrogate pair, which no
 * text has.
 */
#define JSON_ROW_ENCODED "{\"outboxd encoding\":"
#define JSON_ROW_BYTE "\\udc"

/* This last member lists the columns that hold JSON's null, which row_to_json() writes like SQL's. */
#define JSON_ROW_NULLS "outboxd json nulls"

/* SQL for the row at the table's alias, as such an object. */
const char *json_row_sql(const struct table *table, struct arena *arena);

/*
 * `rows` lies beside the batch's events, and none is null. Both must outlive the supply, which is in the
 * batch's memory. A missing member is NULL; text that is no such object fails as its own row's fault.
 */
struct supply json_rows_supply(const struct mapping *mapping, struct batch *batch, const struct slice *rows);

/* A column that the row has no member for, and whose NULL could make a wrong record; or NULL. */
const struct column *json_row_lacks(const struct mapping *mapping, struct slice row);
