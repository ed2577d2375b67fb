#include "kafka/describe.h"

#include "base/text.h"

DEFINE_SCOPED(rd_kafka_queue_t, rd_kafka_queue_destroy)
DEFINE_SCOPED(rd_kafka_event_t, rd_kafka_event_destroy)
DEFINE_SCOPED(rd_kafka_NewTopic_t, rd_kafka_NewTopic_destroy)
DEFINE_SCOPED(rd_kafka_AdminOptions_t, rd_kafka_AdminOptions_destroy)
DEFINE_SCOPED(rd_kafka_ConfigResource_t, rd_kafka_ConfigResource_destroy)

static int timeout_ms(const struct cluster *cluster)
{
    return clock_ms_until(clock_now() + cluster->timeout);
}

struct cluster *cluster_describe(const struct kafka_config *config, usec_t timeout, struct error *err)
{
    scoped_struct(cluster) cluster = allocate(struct cluster, 1);
    cluster->timeout = timeout;
    cluster->client = client_new(config, &(struct client_options){ .type = RD_KAFKA_PRODUCER }, err);
    if (!cluster->client)
        return NULL;

    /* A request that names a topic may have the broker create it. One for all topics names none. */
    rd_kafka_resp_err_t code =
        rd_kafka_metadata(cluster->client->handle, true, NULL, &cluster->metadata, timeout_ms(cluster));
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

const rd_kafka_metadata_topic_t *cluster_topic(const struct cluster *cluster, const char *name)
{
    array_foreach(topic, cluster->metadata->topics, cluster->metadata->topic_cnt)
        if (strcmp(topic->topic, name) == 0)
            return topic;
    return NULL;
}

static rd_kafka_event_t *await_reply(struct cluster *cluster, rd_kafka_queue_t *replies, struct error *err)
{
    scoped(rd_kafka_event_t) reply = rd_kafka_queue_poll(replies, timeout_ms(cluster));
    rd_kafka_resp_err_t code = reply ? rd_kafka_event_error(reply) : RD_KAFKA_RESP_ERR__TIMED_OUT;
    if (!code)
        return take(reply);
    client_outage(cluster->client, code, err);
    return NULL;
}

static bool read_settings(struct cluster *cluster, struct arena *arena, rd_kafka_ResourceType_t type,
                          const char *name, struct properties *settings, struct error *err)
{
    scoped(rd_kafka_ConfigResource_t) wanted = must(rd_kafka_ConfigResource_new(type, name));
    scoped(rd_kafka_queue_t) replies = rd_kafka_queue_new(cluster->client->handle);
    rd_kafka_DescribeConfigs(cluster->client->handle, &wanted, 1, NULL, replies);
    scoped(rd_kafka_event_t) reply = await_reply(cluster, replies, err);
    if (!reply)
        return false;

    size_t count;
    const rd_kafka_ConfigResource_t **found =
        rd_kafka_DescribeConfigs_result_resources(rd_kafka_event_DescribeConfigs_result(reply), &count);
    rd_kafka_resp_err_t code = count ? rd_kafka_ConfigResource_error(*found) : RD_KAFKA_RESP_ERR__BAD_MSG;
    if (code)
        return error_set(err, FAULT_TOPIC, "%s", rd_kafka_err2str(code));

    const rd_kafka_ConfigEntry_t **entries = rd_kafka_ConfigResource_configs(*found, &count);
    *settings = (struct properties){ arena_array(arena, struct property, count), count };
    for (size_t i = 0; i < count; i++)
        settings->items[i] = (struct property){
            arena_copy(arena, slice_of(rd_kafka_ConfigEntry_name(entries[i]))).data,
            arena_copy(arena, slice_of(rd_kafka_ConfigEntry_value(entries[i]) ?: "")).data,
        };
    return true;
}

bool cluster_topic_settings(struct cluster *cluster, struct arena *arena, const char *name,
                            struct properties *settings, struct error *err)
{
    return read_settings(cluster, arena, RD_KAFKA_RESOURCE_TOPIC, name, settings, err);
}

bool cluster_creates_topics_on_use(struct cluster *cluster)
{
    scoped_struct(arena) arena = arena_new();
    struct properties settings = { 0 };
    struct error unimportant;
    return cluster->metadata->broker_cnt > 0 &&
           read_settings(cluster, arena, RD_KAFKA_RESOURCE_BROKER,
                         arena_format(arena, "%d", cluster->metadata->brokers[0].id), &settings,
                         &unimportant) &&
           strcmp(settings_value(settings, "auto.create.topics.enable"), "true") == 0;
}

bool cluster_would_create(struct cluster *cluster, const char *name, struct error *err)
{
    enum {
        BROKERS_DEFAULT = -1
    };
    char reason[128];
    rd_kafka_t *handle = cluster->client->handle;
    scoped(rd_kafka_AdminOptions_t) options =
        rd_kafka_AdminOptions_new(handle, RD_KAFKA_ADMIN_OP_CREATETOPICS);
    if (rd_kafka_AdminOptions_set_validate_only(options, true, reason, sizeof reason))
        return error_set(err, FAULT_OUTAGE, "%s", reason);

    scoped(rd_kafka_NewTopic_t) topic =
        must(rd_kafka_NewTopic_new(name, 1, BROKERS_DEFAULT, reason, sizeof reason));
    scoped(rd_kafka_queue_t) replies = rd_kafka_queue_new(handle);
    rd_kafka_CreateTopics(handle, &topic, 1, options, replies);
    scoped(rd_kafka_event_t) reply = await_reply(cluster, replies, err);
    if (!reply)
        return false;

    size_t count;
    const rd_kafka_topic_result_t **verdicts =
        rd_kafka_CreateTopics_result_topics(rd_kafka_event_CreateTopics_result(reply), &count);
    rd_kafka_resp_err_t code = count ? rd_kafka_topic_result_error(*verdicts) : RD_KAFKA_RESP_ERR__BAD_MSG;
    return !code || error_set(err, FAULT_TOPIC, "%s", rd_kafka_err2str(code));
}

const char *settings_value(struct properties settings, const char *name)
{
    array_foreach(setting, settings.items, settings.count)
        if (strcmp(setting->name, name) == 0)
            return setting->value;
    return "";
}
