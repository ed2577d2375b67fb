/* Drives the timers of the schema "outboxd" in one database: expiry, delayed events, and the sagas' clocks.
 */
#pragma once

#include "base/stop.h"
#include "config/databases.h"
#include "observe/status.h"

#define TIMERS_TIMEOUT (10 * SECOND)

struct timers_job {
    const struct database_config *database;
    bool measures; /* it also posts the schema's figures */
    const struct stop *stop;
    struct status_board *board;
};

/* Runs on the calling thread until it is stopped. Where there is no schema it only looks in now and then. */
void schema_timers_run(struct timers_job job);

/* Does what is due now, if there is a schema. */
bool schema_timers_catch_up(const struct database_config *database, usec_t deadline, struct error *err);
