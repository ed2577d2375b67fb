/* A row's JSON for its dead letter, made from what the log holds. No value and no byte can make that fail. */
#pragma once

#include "postgres/connection.h"
#include "wal/window.h"

/* Each column that the row was written with, as a string unless it is JSON. Null on an error. */
struct slice written_json(struct pg *pg, struct arena *arena, const struct row *row, struct error *err);

/*
 * The same for a row that is too large to keep twice: it becomes the row's `letter`, and takes the place of
 * the values that are over LARGE_VALUE.
 */
bool written_replace_values(struct pg *pg, struct row *row, const char *reason, struct error *err);
