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
    bool is_blocked;  /* the server answers, but another session's lock outlasted the timeout */
    char message[1024];
    char hint[512];
    /* The two as PostgreSQL put them, if they may quote a value; otherwise empty. Never for the log. */
    struct {
        char message[1024];
        char hint[512];
    } withheld;
};

/* Each returns false, so that it can be the caller's return value. */
bool error_set(struct error *err, enum fault kind, const char *format, ...) PRINTF(3);
bool error_wrap(struct error *err, const char *format, ...) PRINTF(2); /* puts "context: " in front */
bool error_hint(struct error *err, const char *format, ...) PRINTF(2);

/* Sets the message and the hint aside, and gives the error this message. */
void error_withhold(struct error *err, const char *format, ...) PRINTF(2);

/* Puts them back, where the statement was given no value and read none, or its user asked to see them. */
bool error_disclose(struct error *err);

/* For a dead letter. */
const char *error_in_full(const struct error *err);

const char *fault_name(enum fault kind);
