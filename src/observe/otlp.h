/* Spans in the JSON encoding of OTLP. No I/O. */
#pragma once

#include "observe/trace.h"

/* An ExportTraceServiceRequest, which the caller frees. */
char *otlp_request(struct span *const *spans, size_t count);
