/*
 * One relay owns an outbox, through an advisory lock. Order does not rest on it, since row locks keep that:
 * it keeps holds and attempts in one place, and lets exactly_once know who may write.
 */
#pragma once

#include "postgres/connection.h"

struct ownership {
    int64_t key;
    bool held;
    usec_t next_inspection;
};

struct ownership ownership_of(const char *table_sql, const char *outbox);

/* The lock lasts for the session. Behind a pooler this begins a transaction, and it lasts for that. */
bool ownership_take(struct ownership *ownership, struct pg *pg, bool *owned, struct error *err);
