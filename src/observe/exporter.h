/* Sends the queued spans to a collector as OTLP/HTTP JSON, on the calling thread. */
#pragma once

#include "base/stop.h"
#include "observe/status.h"

#define EXPORT_TIMEOUT (10 * SECOND)

/* Returns about a second after the request to stop at the latest, having sent what it could. */
void exporter_run(const char *endpoint, const struct stop *stop, struct status_board *board);
