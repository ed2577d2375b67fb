/*
 * The stream and the backfill speak the database's own encoding: were the server to convert, one byte with no
 * UTF-8 form would end every stream at the same row.
 */
#pragma once

#include "postgres/connection.h"

const char *encoding_name(const struct pg *pg);

/* Whether these bytes of the database's are their own UTF-8 form. */
bool encoding_is_utf8(const struct pg *pg, struct slice bytes);

/* Both give the argument itself if it needs no conversion, and null if it has none or on an error. */
struct slice encoding_to_utf8(struct pg *pg, struct arena *arena, struct slice bytes, struct error *err);
const char *encoding_from_utf8(struct pg *pg, struct arena *arena, const char *text, struct error *err);

/* A name that has no UTF-8 form comes with escapes, so this fails only in an outage. */
const char *encoding_read_name(struct pg *pg, struct arena *arena, const char *name, struct error *err);
