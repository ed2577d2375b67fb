/*
 * One relay owns a lane, through an advisory lock. Order does not rest on it, since row locks keep that: it
 * keeps holds and attempts in one place, and lets exactly_once know who may write.
 */
#pragma once

#include "observe/json.h"
#include "postgres/connection.h"

struct lane {
    unsigned number; /* from 0 */
    unsigned count;
};

struct ownership {
    int64_t key;
    struct lane lane;
    bool held;
    bool is_candidate;
    bool is_preferred;
    usec_t next_election;
    usec_t next_inspection;
};

/*
 * Each count of lanes has locks of its own. While a deploy changes the count, both sets run and so no key is
 * left without an owner.
 */
struct ownership ownership_of(const char *table_sql, const char *outbox, struct lane lane);

/* The same for all the lanes of this process. */
int64_t relay_number(void);

/* The lock lasts for the session. Without one this begins a transaction, and it lasts for that. */
bool ownership_take(struct ownership *ownership, struct pg *pg, bool *owned, struct error *err);

/* Gives a report of `status` its "owners". Call it inside a transaction. */
bool ownership_report(struct pg *pg, const struct outbox_config *outbox, json_t *report, struct error *err);

/* Adds one to those. `session` starts with a process id and an application's name, unless there is none. */
void ownership_add_owner(json_t *owners, unsigned lane, const PGresult *session);
