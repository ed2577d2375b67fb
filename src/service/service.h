/* The main thread: it starts the workers, answers signals, and never waits for a server. */
#pragma once

#include "service/worker.h"

struct service;

struct service_options {
    const struct config *config;
    usec_t drain_by;                                    /* see struct relay_job */
    void (*on_progress)(const struct service *service); /* called a few times a second; may be NULL */
};

struct service {
    struct service_options options;
    struct worker **workers;
    size_t worker_count;
    struct sd_event *loop;
    int finished_fd;
};

/* Call it before any other thread exists, since it blocks signals. */
struct service *service_start(struct service_options options, struct error *err);

/* Returns once every worker has finished: after TERM or INT, or having drained its outbox. */
bool service_run(struct service *service, struct error *err);

void service_free(struct service *service);
DEFINE_SCOPED_STRUCT(service)
