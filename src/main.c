#include "cli/commands.h"
#include "service/file_limit.h"

int main(int argc, char **argv)
{
    static const struct command *const commands[] = {
        &run_command,    &init_command,   &check_command,   &peek_command,   &status_command,
        &health_command, &reload_command, &find_command,    &resend_command, &skip_command,
        &cursor_command, &dlq_command,    &migrate_command, &saga_command,   NULL,
    };
    files_raise_limit();
    int status = command_dispatch(commands, argc, argv);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    perror("outboxd: writing the output");
    return EXIT_FAILURE;
}
