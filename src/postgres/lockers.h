/* Finds out whose lock a statement waits for. Only another session can see that, and only while it waits. */
#pragma once

#include "postgres/connection.h"

/* A sentence that the caller frees, or NULL if `waiter` waits for no lock, or there is no answer in time. */
char *lockers_describe(const struct pg *waiter, const struct stop *stop, usec_t deadline);

/* Fails, and names the locker, if a claim would have to wait for a lock on the table. It takes none. */
bool lockers_check_table(struct pg *pg, const char *table, struct error *err);
