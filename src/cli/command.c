#include "cli/command.h"

#include <getopt.h>

#include "base/text.h"
#include "config/config.h"
#include "observe/log.h"

enum {
    FIRST_LONG_CODE = 256,
    HELP_COLUMN = 26,
};

static const struct flag common_flags[] = {
    { "config", 'c', "FILE", "Read this config (default " CONFIG_DEFAULT_PATH ")" },
    { "outbox", 0, "NAME", "Act on this outbox or inbox alone" },
    { "help", 'h', NULL, "Show this help" },
    { "version", 0, NULL, "Show the version" },
};

const char *command_flag(const struct invocation *invocation, const char *name)
{
    array_foreach(given, invocation->given, invocation->given_count)
        if (strcmp(given->name, name) == 0)
            return given->value;
    return NULL;
}

static void point_to_help(const struct command *command)
{
    fprintf(stderr, "  hint: see \"outboxd %s%s--help\"\n", command ? command->name : "", command ? " " : "");
}

int command_misuse(const struct invocation *invocation, const char *format, ...)
{
    scoped(char) raw = text_of_arguments(format);
    scoped(char) message = text_printable(slice_of(raw));
    fprintf(stderr, "outboxd: %s\n", message);
    point_to_help(invocation->command);
    return EXIT_USAGE;
}

int command_fail(const struct error *err)
{
    scoped(char) message = text_printable(slice_of(err->message));
    scoped(char) hint = text_printable(slice_of(err->hint));
    fprintf(stderr, "%s%s\n", err->kind == FAULT_CONFIG ? "" : "outboxd: ", message);
    if (*hint)
        fprintf(stderr, "  hint: %s\n", hint);
    return err->kind == FAULT_CONFIG ? EXIT_BAD_CONFIG : EXIT_FAILURE;
}

bool command_duration(const struct invocation *invocation, const char *name, usec_t *duration)
{
    const char *text = command_flag(invocation, name);
    if (!text || duration_from_text(text, duration))
        return true;
    command_misuse(invocation, "--%s takes a duration such as 500ms, 60s, 48h or 7d, not \"%s\"", name, text);
    return false;
}

bool command_count(const struct invocation *invocation, const char *name, size_t most, size_t *count)
{
    const char *text = command_flag(invocation, name);
    if (text)
        *count = text[strspn(text, "0123456789")] ? 0 : strtoul(text, NULL, 10);
    if (*count >= 1 && *count <= most)
        return true;
    command_misuse(invocation, "--%s takes a number from 1 to %zu, not \"%s\"", name, most, text);
    return false;
}

/* Finds the first operand among `names`. */
static bool choose(const struct invocation *invocation, const char *kind, const char *const *names,
                   size_t count, unsigned *chosen)
{
    const char *typed = invocation->operands[0];
    for (*chosen = 0; *chosen < count; ++*chosen)
        if (strcmp(names[*chosen], typed) == 0)
            return true;
    bool close;
    const char *nearest = text_nearest(typed, names, count, &close);
    scoped(char) guess = close ? text_format("; did you mean \"%s\"?", nearest) : NULL;
    command_misuse(invocation, "there is no %s \"%s\"%s", kind, typed, guess ?: "");
    return false;
}

bool command_action(const struct invocation *invocation, const char *const *actions, size_t count,
                    unsigned *action)
{
    const struct command *command = invocation->command;
    if (invocation->operand_count > 0)
        return choose(invocation, "action", actions, count, action);
    command_misuse(invocation, "%s needs one of %s", command->name, command->operands);
    return false;
}

struct config *command_config(const struct invocation *invocation, int *status)
{
    struct error err;
    scoped_struct(config) config = config_load(command_config_path(invocation), &err);
    if (!config) {
        *status = command_fail(&err);
        return NULL;
    }
    if (!config_narrow(config, command_flag(invocation, "outbox"), &err)) {
        command_fail(&err);
        *status = EXIT_USAGE;
        return NULL;
    }
    log_configure(config->log);
    return take(config);
}

static void print_entry(const char *term, const char *help)
{
    printf("  %-*s %s\n", HELP_COLUMN, term, help);
}

static void print_flags(const struct flag *flags, size_t count)
{
    array_foreach(flag, flags, count) {
        if (!flag->name)
            return;
        scoped(char) letter = flag->letter ? text_format("-%c,", flag->letter) : NULL;
        scoped(char) term = text_format("%3s --%s %s", letter ?: "", flag->name, flag->argument ?: "");
        print_entry(term, flag->help);
    }
}

static int print_help(const struct command *const *commands, const struct command *command)
{
    if (command) {
        printf("Usage: outboxd %s [OPTION]... %s\n%s.\n\nOptions:\n", command->name, command->operands ?: "",
               command->summary);
        print_flags(command->flags, MAX_FLAGS);
    } else {
        puts("Usage: outboxd COMMAND [OPTION]...\n"
             "Delivers the rows of PostgreSQL outbox tables to Kafka.\n\nCommands:");
        for (; *commands; commands++)
            print_entry((*commands)->name, (*commands)->summary);
        puts("\nOptions:");
    }
    print_flags(common_flags, LENGTH(common_flags));
    puts("\nExit status: 0 fine, 1 a failure or a problem found, 2 wrong usage, 78 a bad config.");
    return EXIT_SUCCESS;
}

static const struct flag *flag_at(const struct command *command, size_t i)
{
    return i < LENGTH(common_flags) ? &common_flags[i] : &command->flags[i - LENGTH(common_flags)];
}

/* To let the last value win would make `--outbox a --outbox b` leave `a` out without a word. */
static bool remember(struct invocation *invocation, size_t index, const char *value)
{
    const struct flag *flag = flag_at(invocation->command, index);
    bool repeats = index >= LENGTH(common_flags) && invocation->command->flags_repeat;
    if (flag->argument && !repeats && command_flag(invocation, flag->name)) {
        command_misuse(invocation, "--%s can be given only once", flag->name);
        return false;
    }
    *array_push(invocation->given, invocation->given_count) = (struct property){ flag->name, value };
    return true;
}

/* Before the command is known, it stops at the first operand. getopt_long() itself says what is wrong. */
static bool read_flags(struct invocation *invocation, int argc, char **argv)
{
    static char program[] = "outboxd";
    struct option options[LENGTH(common_flags) + MAX_FLAGS + 1] = { 0 };
    char letters[2 * LENGTH(options) + 2] = "";
    char *end = stpcpy(letters, invocation->command ? "" : "+");
    for (size_t i = 0; i < LENGTH(common_flags) + (invocation->command ? MAX_FLAGS : 0); i++) {
        const struct flag *flag = flag_at(invocation->command, i);
        options[i] = (struct option){ flag->name, flag->argument ? required_argument : no_argument, NULL,
                                      flag->letter ?: FIRST_LONG_CODE + (int)i };
        if (flag->letter)
            end = mempcpy(end, (char[]){ flag->letter, ':' }, flag->argument ? 2 : 1);
    }

    argv[0] = program;
    optind = 0;
    for (int code; (code = getopt_long(argc, argv, letters, options, NULL)) != -1;) {
        size_t i = 0;
        while (options[i].name && options[i].val != code)
            i++;
        if (!options[i].name) {
            point_to_help(invocation->command);
            return false;
        }
        if (!remember(invocation, i, optarg ?: ""))
            return false;
    }
    invocation->operands = argv + optind;
    invocation->operand_count = (size_t)(argc - optind);
    return true;
}

static bool find_command(const struct command *const *commands, struct invocation *invocation)
{
    size_t count = 0;
    while (commands[count])
        count++;
    scoped_struct(arena) arena = arena_new();
    const char **names = arena_array(arena, const char *, count);
    for (size_t i = 0; i < count; i++)
        names[i] = commands[i]->name;
    unsigned chosen;
    if (!choose(invocation, "command", names, count, &chosen))
        return false;
    invocation->command = commands[chosen];
    return true;
}

static int dispatch(const struct command *const *commands, struct invocation *invocation, int argc,
                    char **argv)
{
    if (!read_flags(invocation, argc, argv))
        return EXIT_USAGE;
    if (invocation->operand_count > 0 &&
        (!find_command(commands, invocation) ||
         !read_flags(invocation, (int)invocation->operand_count, invocation->operands)))
        return EXIT_USAGE;

    if (command_flag(invocation, "help"))
        return print_help(commands, invocation->command);
    if (command_flag(invocation, "version"))
        return puts("outboxd " OUTBOXD_VERSION) < 0;
    if (!invocation->command)
        return command_misuse(invocation, "a command is needed");
    if (invocation->operand_count > 0 && !invocation->command->operands)
        return command_misuse(invocation, "%s does not take \"%s\"", invocation->command->name,
                              invocation->operands[0]);
    return invocation->command->run(invocation);
}

int command_dispatch(const struct command *const *commands, int argc, char **argv)
{
    struct invocation invocation = { 0 };
    int status = dispatch(commands, &invocation, argc, argv);
    free(invocation.given);
    return status;
}
