/* Each has a file of its own. */
#pragma once

#include "cli/command.h"

extern const struct command run_command;
