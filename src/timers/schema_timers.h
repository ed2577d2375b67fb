/* Drives the timers of the schema "outboxd" in one database: expiry, delayed events, and the sagas' clocks.
 */
#pragma once

#include "config/config.h"
#include "loop/task.h"

#define TIMERS_TIMEOUT (10 * SECOND)

/* Where there is no schema it only looks in now and then. With `measures` it posts the schema's figures. */
struct task *schema_timers_new(const struct database_config *database, bool measures);

/* Does what is due now, if there is a schema. */
bool schema_timers_catch_up(const struct database_config *database, usec_t deadline, struct error *err);
