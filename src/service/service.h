/* The main thread: it starts the workers, answers signals, systemd and HTTP, and never waits for a server. */
#pragma once

#include "config/config.h"
#include "observe/overview.h"

struct service;

struct service_options {
    const char *config_path; /* read again on HUP */
    const char *only;        /* see config_narrow() */
    usec_t drain_by;         /* see struct task; with it, there is no HTTP and no reload */
    void (*on_progress)(const struct overview *overview); /* called a few times a second; may be NULL */
};

/* Takes the config over. Call it before any other thread exists, since it blocks signals. */
struct service *service_start(struct config *config, struct service_options options, struct error *err);

/* Returns once every worker has finished: after TERM or INT, or having drained its outbox. */
bool service_run(struct service *service, struct error *err);

/* Free it before the service runs on. */
struct overview *service_overview(const struct service *service);

void service_free(struct service *service);
DEFINE_SCOPED_STRUCT(service)
