/* Asks a cluster about its topics in ways that cannot create or change one. */
#pragma once

#include "kafka/requests.h"

struct cluster {
    struct client *client;
    const rd_kafka_metadata_t *metadata; /* of every topic that this user may see */
    usec_t timeout;                      /* for each request */
};

struct cluster *cluster_describe(const struct kafka_config *config, usec_t timeout, struct error *err);
void cluster_free(struct cluster *cluster);
DEFINE_SCOPED_STRUCT(cluster)

/* The clusters of a config, each described once. */
struct clusters;

struct clusters *clusters_new(usec_t timeout);
void clusters_free(struct clusters *clusters);
DEFINE_SCOPED_STRUCT(clusters)

bool clusters_have_asked(const struct clusters *clusters, const struct kafka_config *config);

/* One that has failed gives the same error again. `err` may be NULL. */
struct cluster *clusters_get(struct clusters *clusters, const struct kafka_config *config, struct error *err);

/* NULL if it is missing or hidden from this user. */
const rd_kafka_metadata_topic_t *cluster_topic(const struct cluster *cluster, const char *name);

bool cluster_topic_settings(struct cluster *cluster, struct arena *arena, const char *name,
                            struct properties *settings, struct error *err);

/* False also if the broker will not say. */
bool cluster_creates_topics_on_use(struct cluster *cluster);

/* Has the cluster judge a request to create the topic, without carrying it out. */
bool cluster_would_create(struct cluster *cluster, const char *name, struct error *err);
