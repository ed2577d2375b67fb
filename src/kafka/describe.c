#include "kafka/describe.h"

struct cluster *cluster_describe(const struct kafka_config *config, usec_t timeout, struct error *err)
{
    scoped_struct(cluster) cluster = allocate(struct cluster, 1);
    cluster->timeout = timeout;
    cluster->client = client_new(config, &(struct client_options){ .type = RD_KAFKA_PRODUCER }, err);
    if (!cluster->client)
        return NULL;

    /* A request that names a topic may have the broker create it. One for all topics names none. */
    rd_kafka_resp_err_t code = rd_kafka_metadata(cluster->client->handle, true, NULL, &cluster->metadata,
                                                 (int)(timeout / MILLISECOND));
    if (!code)
        return take(cluster);
    client_outage(cluster->client, code, err);
    return NULL;
}

void cluster_free(struct cluster *cluster)
{
    if (!cluster)
        return;
    if (cluster->metadata)
        rd_kafka_metadata_destroy(cluster->metadata);
    client_free(cluster->client);
    free(cluster);
}

struct description {
    const struct kafka_config *config;
    struct cluster *cluster;
    struct error failure;
};

struct clusters {
    usec_t timeout;
    struct description *items;
    size_t count;
};

struct clusters *clusters_new(usec_t timeout)
{
    struct clusters *clusters = allocate(struct clusters, 1);
    clusters->timeout = timeout;
    return clusters;
}

void clusters_free(struct clusters *clusters)
{
    if (!clusters)
        return;
    array_foreach(each, clusters->items, clusters->count)
        cluster_free(each->cluster);
    free(clusters->items);
    free(clusters);
}

static struct description *find(const struct clusters *clusters, const struct kafka_config *config)
{
    array_foreach(each, clusters->items, clusters->count)
        if (config_same_kafka(each->config, config))
            return each;
    return NULL;
}

bool clusters_have_asked(const struct clusters *clusters, const struct kafka_config *config)
{
    return find(clusters, config) != NULL;
}

struct cluster *clusters_get(struct clusters *clusters, const struct kafka_config *config, struct error *err)
{
    struct description *known = find(clusters, config);
    if (!known) {
        known = array_push(clusters->items, clusters->count);
        known->config = config;
        known->cluster = cluster_describe(config, clusters->timeout, &known->failure);
    }
    if (!known->cluster && err)
        *err = known->failure;
    return known->cluster;
}

const rd_kafka_metadata_topic_t *cluster_topic(const struct cluster *cluster, const char *name)
{
    array_foreach(topic, cluster->metadata->topics, cluster->metadata->topic_cnt)
        if (strcmp(topic->topic, name) == 0)
            return topic;
    return NULL;
}

bool cluster_topic_settings(struct cluster *cluster, struct arena *arena, const char *name,
                            struct properties *settings, struct error *err)
{
    return request_settings(cluster->client, RD_KAFKA_RESOURCE_TOPIC, name, arena, settings,
                            clock_now() + cluster->timeout, err);
}

bool cluster_creates_topics_on_use(struct cluster *cluster)
{
    scoped_struct(arena) arena = arena_new();
    struct properties settings = { 0 };
    struct error unimportant;
    return cluster->metadata->broker_cnt > 0 &&
           request_settings(cluster->client, RD_KAFKA_RESOURCE_BROKER,
                            arena_format(arena, "%d", cluster->metadata->brokers[0].id), arena, &settings,
                            clock_now() + cluster->timeout, &unimportant) &&
           strcmp(settings_value(settings, "auto.create.topics.enable"), "true") == 0;
}

bool cluster_would_create(struct cluster *cluster, const char *name, struct error *err)
{
    return request_topic(cluster->client, (struct new_topic){ name, .only_judged = true },
                         clock_now() + cluster->timeout, err);
}
