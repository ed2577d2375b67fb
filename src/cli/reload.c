#include "cli/commands.h"
#include "service/control.h"

#define DEFAULT_TIMEOUT (80 * SECOND) /* systemd waits for 90 */

/* It never reads the config, whose secrets may be only the daemon's to see. */
static int run(const struct invocation *invocation)
{
    usec_t timeout = DEFAULT_TIMEOUT;
    if (!command_duration(invocation, "timeout", &timeout))
        return EXIT_USAGE;
    if (command_flag(invocation, "outbox"))
        return command_misuse(invocation, "a reload is of the whole config, so it takes no --outbox");
    struct error err;
    struct control_reply reply;
    if (!control_ask(command_config_path(invocation), (struct control_request){ .verb = CONTROL_RELOAD },
                     clock_now() + timeout, &reply, &err))
        return command_fail(&err);
    if (reply.is_done)
        return puts("reloaded") < 0;
    error_set(&err, FAULT_OUTBOX, "refused, so the old config stays: %s", reply.message);
    error_hint(&err, "%s", reply.hint);
    return command_fail(&err);
}

const struct command reload_command = {
    .name = "reload",
    .summary = "Have the running daemon try its config anew, and wait for the verdict",
    .flags = { { "timeout", 0, "DURATION", "Wait this long (default 80s)" } },
    .run = run,
};
