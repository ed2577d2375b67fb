#pragma once

#include "config/config.h"
#include "observe/report.h"

/* Adds up the connections that `run` would hold, for each server, database and role that has a limit. */
void check_connections(struct report *report, const struct config *config);
