/* The whole daemon at one moment: what the routes, systemd and `run --once` report. No I/O. */
#pragma once

#include "observe/status.h"

/* The sum of an outbox's workers. Its state is that of the lane that is worst off. */
struct outbox_overview {
    const char *name;
    unsigned lanes;
    unsigned lanes_owned;
    bool stuck; /* a worker's heartbeat is overdue */
    struct status status;
};

struct overview {
    struct outbox_overview *outboxes;
    size_t outbox_count;
    usec_t started; /* since 1970 */
    bool stuck;
    bool stopping;
    const char *reload_error; /* NULL unless the last reload was refused */
};

void overview_free(struct overview *overview);
DEFINE_SCOPED_STRUCT(overview)

struct outbox_overview *overview_add_outbox(struct overview *overview, const char *name);
void overview_add_lane(struct outbox_overview *outbox, const struct status *lane);

/* An outbox that has not reached both servers or cannot work, or else NULL. */
const struct outbox_overview *overview_first_unready(const struct overview *overview);
bool overview_is_ready(const struct overview *overview);

/* The caller frees each of these: one line for people, Prometheus's text format, and JSON. */
char *overview_line(const struct overview *overview);
char *overview_metrics(const struct overview *overview);
char *overview_json(const struct overview *overview);
