/* The W3C Trace Context header. */
#pragma once

#include "base/slice.h"

enum {
    TRACE_ID_DIGITS = 32,
    SPAN_ID_DIGITS = 16,
};

struct traceparent {
    char trace_id[TRACE_ID_DIGITS + 1];
    char span_id[SPAN_ID_DIGITS + 1];
    unsigned flags; /* those that version 00 knows */
    bool sampled;
};

bool traceparent_parse(struct slice text, struct traceparent *parsed);
