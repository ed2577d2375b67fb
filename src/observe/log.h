/* Log lines on stderr or in the journal, from any thread. Never pass a payload or a secret. */
#pragma once

#include "base/error.h"
#include "config/config.h"

void log_configure(struct log_config config);

/* Each names what this thread's lines are about. The string must outlive them. */
void log_set_outbox(const char *name);
void log_set_inbox(const char *name);
void log_set_lane(unsigned number);

/* Lets this thread's next lines through, however many like them came before. */
void log_forget_repeats(void);

/* Each thread lets a format through a few times a minute, and then says how many it left out. */
void log_line(enum log_level level, const char *hint, const char *format, ...) PRINTF(3);

#define log_error(...) log_line(LEVEL_ERROR, NULL, __VA_ARGS__)
#define log_warn(...) log_line(LEVEL_WARN, NULL, __VA_ARGS__)
#define log_info(...) log_line(LEVEL_INFO, NULL, __VA_ARGS__)
#define log_debug(...) log_line(LEVEL_DEBUG, NULL, __VA_ARGS__)
