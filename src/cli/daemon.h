/* Asks the running daemon's HTTP server, directly: a proxy in the environment is for other traffic. */
#pragma once

#include "config/config.h"
#include "observe/json.h"

/* `listen` is the config's http.listen. Gives the body of a 200, which is the caller's to free. */
char *daemon_get(const char *listen, const char *path, struct error *err);

/* Its /status, or NULL. */
json_t *daemon_status(const struct config *config, struct error *err);

/* Borrowed from that, which may be NULL. `list` is "outboxes" or "inboxes". */
json_t *daemon_entry(const json_t *status, const char *list, const char *name);
