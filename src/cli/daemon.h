/* Asks the running daemon's HTTP server, directly: a proxy in the environment is for other traffic. */
#pragma once

#include "base/error.h"

/* `listen` is the config's http.listen. Gives the body of a 200, which is the caller's to free. */
char *daemon_get(const char *listen, const char *path, struct error *err);
