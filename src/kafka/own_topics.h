/* The topics that outboxd makes for itself: for dead letters, verdicts and markers. */
#pragma once

#include "base/clock.h"
#include "config/config.h"

struct client;

struct own_topic {
    const char *name;
    const struct property *settings; /* ends at a NULL name */
    struct property wish;            /* left out if the cluster refuses it */
};

enum retention {
    RETENTION_UNKNOWN, /* the cluster will not say */
    RETENTION_FOR_EVER,
    RETENTION_LIMITED,
};

enum retention retention_of(struct properties settings);

/*
 * Creates it if it is missing, with one partition and as many replicas as any other topic has. It asks
 * nothing that could have the broker create it with the broker's own settings.
 */
bool own_topic_provide(struct client *client, struct own_topic topic, enum retention *retention,
                       usec_t deadline, struct error *err);
