/*
 * A kind of source is one entry of the table in src/sources.c. The rest of the program reaches a source's
 * folder only through its entry, and never asks which it is. It is declared this low because the config
 * calls it too; source/kind.h has the types that it names.
 */
#pragma once

#include "config/config.h"

struct binding;
struct inspection;
struct json_t;
struct lookup;
struct peek;
struct source_report;
struct stop;

/* A key that makes no sense for a kind. `reason` goes on from the kind's name. */
struct unused_key {
    const char *name;
    const char *reason;
};

/* The options `NAME.*` are its own, and are refused with any other kind. */
struct source_kind {
    const struct unused_key *unused_keys; /* ending in one without a name; or NULL */
    /* Fills in its defaults and checks its keys. The outbox has its name by then. */
    bool (*finish_config)(const struct binding *binding, struct outbox_config *outbox);
    /* The option that finish_config() copies to the outbox's `position_name`, or NULL. */
    const char *position_key;
    bool can_share_connections; /* a lane keeps nothing in its session from one claim to the next */
    unsigned replication_slots; /* that an outbox takes, each with a WAL sender */

    /* Connects, and tries the config's SQL. It changes nothing on the server. */
    struct source *(*open)(const struct outbox_config *outbox, unsigned lane, const struct stop *stop,
                           struct error *err);

    /* Tasks that run beside the lanes. The second is NULL if `cleanup` is among the unused keys. */
    struct task *(*measure_backlog)(const struct outbox_config *outbox);
    struct task *(*clean_up)(const struct outbox_config *outbox);

    /* The commands of these names. They change nothing, and take nothing from a running relay. */
    void (*check)(struct inspection *in);
    bool (*peek)(struct peek *peek, struct error *err);
    bool (*status)(const struct outbox_config *outbox, struct source_report *report, struct error *err);

    /* For `find`, `resend` and `skip`. */
    bool (*prepare_lookup)(struct lookup *lookup, struct error *err);

    /* Only a kind whose position is kept in Kafka has these, for the command `cursor`. */
    bool (*describe_position)(struct slice stored, struct json_t *description, struct error *err);
    bool (*is_start)(const char *text);

    /* Optional: warns of what it has left behind for a table that another kind reads now. */
    void (*check_leftovers)(struct inspection *in);
};

/* Both end in NULL. The first is the default. */
extern const struct source_kind *const source_kinds[];
extern const char *const source_names[];

static inline const struct source_kind *source_kind_of(const struct outbox_config *outbox)
{
    return source_kinds[outbox->source];
}

/* Refuses a key, or its value, as one of the unused. */
bool refuse_for_source(const struct binding *binding, const struct outbox_config *outbox, const char *key,
                       const char *reason);
