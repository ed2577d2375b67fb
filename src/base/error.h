/* A function that can fail returns false or NULL and fills in an error. It logs or returns, never both. */
#pragma once

#include <stdbool.h>

#include "base/memory.h"

/* What a failure is the fault of, which decides what is done about it. See docs/guarantees.md. */
enum fault {
    FAULT_OUTAGE,
    FAULT_TOPIC,
    FAULT_ROW,
    FAULT_SETTLING,
    FAULT_OUTBOX,
    FAULT_CONFIG,
};

struct error {
    enum fault kind;
    char sqlstate[6]; /* empty unless PostgreSQL raised it */
    char message[1024];
    char hint[512];
};

/* Each returns false, so that it can be the caller's return value. */
bool error_set(struct error *err, enum fault kind, const char *format, ...) PRINTF(3);
bool error_wrap(struct error *err, const char *format, ...) PRINTF(2); /* puts "context: " in front */
bool error_hint(struct error *err, const char *format, ...) PRINTF(2);

const char *fault_name(enum fault kind);
