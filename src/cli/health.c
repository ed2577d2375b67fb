#include "cli/commands.h"
#include "cli/daemon.h"

static int health(const struct invocation *invocation)
{
    int status;
    scoped_struct(config) config = command_config(invocation, &status);
    if (!config)
        return status;
    struct error err;
    if (!config->http_listen.text) {
        error_set(&err, FAULT_OUTAGE, "the config has no http.listen, so the daemon cannot be asked");
        error_hint(&err, "add \"http: {listen: 127.0.0.1:9464}\"");
        return command_fail(&err);
    }
    scoped(char) answer = daemon_get(config->http_listen.text, "/healthz", &err);
    if (!answer)
        return command_fail(&err);
    puts("ok");
    return EXIT_SUCCESS;
}

const struct command health_command = {
    .name = "health",
    .summary = "Ask the running daemon whether its workers are alive",
    .run = health,
};
