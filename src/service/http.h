/* A read-only HTTP server inside the main thread's event loop. It shares nothing with the workers. */
#pragma once

#include "config/config.h"

struct sd_event;
struct http;

struct reply {
    unsigned status;
    const char *type;
    char *body; /* the server frees it */
};

typedef struct reply http_handler(void *context, const char *path);

struct http *http_open(struct sd_event *loop, struct setting listen, http_handler *handler, void *context,
                       struct error *err);
void http_free(struct http *http);
DEFINE_SCOPED_STRUCT(http)
