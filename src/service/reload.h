/*
 * From a request to reload, or a secret that has changed, to a config that has passed its trial. For the main
 * thread. One is tried at a time, and a later request takes the place of an earlier one.
 */
#pragma once

#include "service/trial.h"

struct reloader {
    const char *path;
    const char *only; /* see config_narrow() */
    int finished_fd;  /* see trial_start() */

    bool is_asked;
    int *callers; /* of `outboxd reload`, who wait for the verdict */
    size_t caller_count;
    struct config *candidate;
    struct trial *trial; /* of that */
    bool is_renewal;     /* the latest candidate has only new secrets */
    bool is_urgent;      /* it is, and something is down already */

    uint64_t tried_print; /* of the secrets */
    usec_t retry_at;
    char *refusal;         /* NULL unless the last reload was refused */
    char *renewal_refusal; /* NULL unless new secrets are being held back */
};

/* `caller` is from the control socket, or negative. */
void reloader_ask(struct reloader *reloader, int caller);

/* Call it every second or so, unless the last config is still being put in force. */
void reloader_watch_secrets(struct reloader *reloader, const struct config *current, bool is_any_down);

/* Gives a config that has passed, if there is one now. Follow that with one of the next two. */
struct config *reloader_advance(struct reloader *reloader, const struct config *current);
void reloader_refuse(struct reloader *reloader, const struct error *err);
void reloader_confirm(struct reloader *reloader);

void reloader_cancel(struct reloader *reloader);
void reloader_clear(struct reloader *reloader);
