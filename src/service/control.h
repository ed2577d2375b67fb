/*
 * How a command reaches the daemons that run with its config: through sockets in Linux's abstract namespace,
 * named for the config's path. Only root and a daemon's own user are heard.
 */
#pragma once

#include <systemd/sd-event.h>

#include "base/clock.h"
#include "base/error.h"

enum control_verb {
    CONTROL_RELOAD = 1,
    CONTROL_SKIP, /* see skips_ask() */
};

/* These two are sent as they are. */
struct control_request {
    enum control_verb verb;
    char outbox[256];
    char row[256];
};

struct control_reply {
    bool is_done;
    char message[1024];
    char hint[512];
};

/* It takes `caller`, which control_answer() ends. */
typedef void control_handler(void *context, const struct control_request *request, int caller);

struct control;

struct control *control_open(sd_event *loop, const char *config_path, control_handler *handler, void *context,
                             struct error *err);
void control_free(struct control *control);

void control_answer(int caller, bool is_done, const char *message, const char *hint);

/* Asks each of them. The reply is a refusal if any refuses a reload, and done if any has done a skip. */
bool control_ask(const char *config_path, struct control_request request, usec_t deadline,
                 struct control_reply *reply, struct error *err);
