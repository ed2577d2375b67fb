/* Log lines on stderr or in the journal, from any thread. Never pass a payload or a secret. */
#pragma once

#include "base/clock.h"
#include "base/error.h"
#include "config/config.h"

void log_configure(struct log_config config);

enum {
    LINES_PER_MINUTE = 10,
    FORMATS_TRACKED = 32,
};

struct allowance {
    const char *format;
    usec_t until;
    unsigned used;
    unsigned left_out;
};

/* Decides which lines are repeats too many. Starts zeroed. */
struct throttle {
    struct allowance allowances[FORMATS_TRACKED];
};

/* Formats are told apart by address. The first line of a new minute learns how many were left out. */
bool throttle_allows(struct throttle *throttle, const char *format, usec_t now, unsigned *left_out);

/* What lines are about, and which of them came lately. Its strings must outlive it. */
struct log_context {
    const char *name; /* of the outbox or inbox, or NULL */
    bool is_inbox;
    char lane[12];
    struct throttle throttle;
};

/* For this thread's next lines. NULL goes back to the thread's own. */
void log_use(struct log_context *context);

/* Each changes the thread's own. */
void log_set_outbox(const char *name);
void log_set_inbox(const char *name);

/* Lets this thread's next lines through, however many like them came before. */
void log_forget_repeats(void);

/* Each context lets a format through a few times a minute, and then says how many it left out. */
void log_line(enum log_level level, const char *hint, const char *format, ...) PRINTF(3);

#define log_error(...) log_line(LEVEL_ERROR, NULL, __VA_ARGS__)
#define log_warn(...) log_line(LEVEL_WARN, NULL, __VA_ARGS__)
#define log_info(...) log_line(LEVEL_INFO, NULL, __VA_ARGS__)
#define log_debug(...) log_line(LEVEL_DEBUG, NULL, __VA_ARGS__)
