/*
 * Finding the writable server. libpq believes what it is told at login, and a pooler tells every client what
 * its first server said, however long ago. So the server itself is asked.
 */
#pragma once

#include "postgres/wire.h"

/* Where no host is writable and libpq accepts one all the same, that one: its errors will say why. */
PGconn *primary_dial(const struct pg_options *options, struct error *err);
