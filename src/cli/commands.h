/* Each has a file of its own. */
#pragma once

#include "cli/command.h"

extern const struct command run_command;
extern const struct command reload_command;
extern const struct command find_command;
extern const struct command resend_command;
extern const struct command skip_command;
extern const struct command health_command;
extern const struct command init_command;
extern const struct command check_command;
extern const struct command peek_command;
extern const struct command status_command;
extern const struct command cursor_command;
extern const struct command dlq_command;
extern const struct command migrate_command;
extern const struct command saga_command;
