#include "cli/commands.h"

int main(int argc, char **argv)
{
    const struct command *const known[] = { &run_command,  &init_command,    &check_command,
                                            &peek_command, &status_command,  &health_command,
                                            &dlq_command,  &migrate_command, &saga_command };
    const struct command *commands[LENGTH(known) + 1] = { 0 };
    for (size_t i = 0, count = 0; i < LENGTH(known); i++)
        if (known[i])
            commands[count++] = known[i];
    int status = command_dispatch(commands, argc, argv);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    perror("outboxd: writing the output");
    return EXIT_FAILURE;
}
