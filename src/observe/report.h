/* What `check` prints: under each heading some findings, and under a finding what to do about it. */
#pragma once

#include "base/arena.h"
#include "base/clock.h"
#include "base/error.h"
#include "config/config.h"

enum verdict {
    VERDICT_OK,
    VERDICT_UNTRIED,
    VERDICT_WARNING,
    VERDICT_PROBLEM, /* `run` would not deliver, or would harm the database */
    VERDICT_COUNT,
};

struct report {
    size_t counts[VERDICT_COUNT];
};

void report_heading(const char *format, ...) PRINTF(1);

/* A warning or a problem is printed and counted once. The conclusion says where it came again. */
void report_finding(struct report *report, enum verdict verdict, const char *format, ...) PRINTF(3);

/* A problem, with the error's hint. Returns false. */
bool report_error(struct report *report, const struct error *err);

/* A fix is a statement or a command to paste; a hint is in words. */
void report_fix(const char *format, ...) PRINTF(1);
void report_hint(const char *format, ...) PRINTF(1);

/*
 * Until report_end_tenants(), findings are of that tenant, and are gathered. That prints each warning and
 * problem once, in the words of the first tenant that has it, with the names of those that do.
 */
void report_tenant(struct tenant tenant);
void report_end_tenants(void);

/* Prints the last line, and says whether there was no problem. */
bool report_conclude(const struct report *report);

/* "1 row", "3 rows" */
const char *counted(struct arena *arena, int64_t count, const char *noun);

/* In its largest unit, rounded down: "3 days". */
const char *duration_in_words(struct arena *arena, usec_t duration);
