/* What every command shares: its description, its arguments, and the config. */
#pragma once

#include <stdio.h>

#include "config/config.h"

enum {
    EXIT_USAGE = 2,
    EXIT_BAD_CONFIG = 78,
    MAX_FLAGS = 12,
};

struct flag {
    const char *name;
    char letter;          /* or 0 */
    const char *argument; /* its name in the help; NULL for a switch */
    const char *help;
};

struct invocation;

struct command {
    const char *name;
    const char *operands; /* as the help shows them; NULL if it takes none */
    const char *summary;
    struct flag flags[MAX_FLAGS]; /* besides --config, --outbox and --help */
    bool flags_repeat;            /* each use of one of those adds a value */
    int (*run)(const struct invocation *invocation);
};

struct invocation {
    const struct command *command;
    struct property *given; /* flags, in order */
    size_t given_count;
    char **operands;
    size_t operand_count;
};

/* Finds the command among `commands`, which end in NULL, and runs it. Gives the exit status. */
int command_dispatch(const struct command *const *commands, int argc, char **argv);

/* The flag's argument, "" for a switch, or NULL if it was not given. */
const char *command_flag(const struct invocation *invocation, const char *name);

/* Leaves `duration` alone if the flag was not given. On failure it has said why: exit with EXIT_USAGE. */
bool command_duration(const struct invocation *invocation, const char *name, usec_t *duration);

/* The same for a number from 1 to `most`. */
bool command_count(const struct invocation *invocation, const char *name, size_t most, size_t *count);

/* Which of `actions` the first operand names. On failure it has said why: exit with EXIT_USAGE. */
bool command_action(const struct invocation *invocation, const char *const *actions, size_t count,
                    unsigned *action);

static inline const char *command_config_path(const struct invocation *invocation)
{
    return command_flag(invocation, "config") ?: CONFIG_DEFAULT_PATH;
}

/* Loads --config, narrowed to --outbox. On failure it has said why, and set the exit status. */
struct config *command_config(const struct invocation *invocation, int *status);

/* Each prints to stderr and gives the exit status. */
int command_misuse(const struct invocation *invocation, const char *format, ...) PRINTF(2);
int command_fail(const struct error *err);
