/* The whole daemon at one moment: what the routes, systemd and `run --once` report. No I/O. */
#pragma once

#include "observe/tenants.h"

/* The sum of an outbox's workers. Its state is that of the lane that is worst off. */
struct outbox_overview {
    const char *name;
    unsigned lanes;
    unsigned lanes_owned;
    bool stuck; /* a worker's heartbeat is overdue */
    struct status status;
    struct tenants_summary *tenants; /* NULL unless it has `tables` */
};

struct overview {
    struct outbox_overview *outboxes;
    size_t outbox_count;
    struct outbox_overview *inboxes; /* each has one lane */
    size_t inbox_count;
    struct schema_figures **schemas;
    size_t schema_count;
    usec_t started; /* since 1970 */
    bool stuck;
    bool stopping;
    const char *reload_error; /* NULL unless the last reload was refused */
};

void overview_free(struct overview *overview);
DEFINE_SCOPED_STRUCT(overview)

struct outbox_overview *overview_add_outbox(struct overview *overview, const char *name);
struct outbox_overview *overview_add_inbox(struct overview *overview, const char *name);
bool state_is_worse(enum state state, enum state than);
void overview_add_lane(struct outbox_overview *outbox, const struct status *lane);

/* Takes the share, which may be NULL. Two sets of keywords may lead to one database, which then counts once.
 */
void overview_add_schema(struct overview *overview, struct schema_figures *schema);

/* Whether every outbox and inbox has reached both servers, and can work. */
bool overview_is_ready(const struct overview *overview);

/* The caller frees each of these: one line for people, Prometheus's text format, and JSON. */
char *overview_line(const struct overview *overview);
char *overview_metrics(const struct overview *overview);
char *overview_json(const struct overview *overview);
