#include "kafka/own_topics.h"

#include <sys/param.h>

#include "kafka/requests.h"

enum {
    USUAL_REPLICAS = 3,
};

struct survey {
    bool has_topic;
    int brokers;
    int replicas; /* the most that any topic has */
};

enum retention retention_of(struct properties settings)
{
    bool is_limited = strtoll(settings_value(settings, "retention.ms"), NULL, 10) >= 0 ||
                      strtoll(settings_value(settings, "retention.bytes"), NULL, 10) >= 0;
    return is_limited && strstr(settings_value(settings, "cleanup.policy"), "delete") ? RETENTION_LIMITED
                                                                                      : RETENTION_FOR_EVER;
}

/* A request that names a topic may have the broker create it. One for all topics names none. */
static bool take_survey(struct client *client, const char *name, struct survey *survey, usec_t deadline,
                        struct error *err)
{
    const rd_kafka_metadata_t *cluster;
    rd_kafka_resp_err_t code =
        rd_kafka_metadata(client->handle, true, NULL, &cluster, clock_ms_until(deadline));
    if (code)
        return client_outage(client, code, err);
    survey->brokers = cluster->broker_cnt;
    array_foreach(topic, cluster->topics, cluster->topic_cnt) {
        survey->has_topic |= strcmp(topic->topic, name) == 0;
        if (topic->partition_cnt > 0)
            survey->replicas = MAX(survey->replicas, topic->partitions->replica_cnt);
    }
    rd_kafka_metadata_destroy(cluster);
    return true;
}

/* Hosted clusters have policies, so each try asks for less, though never for less than `settings`. */
static bool create(struct client *client, struct own_topic topic, struct survey survey, struct arena *arena,
                   usec_t deadline, struct error *err)
{
    int replicas = MAX(MIN(survey.brokers, USUAL_REPLICAS), survey.replicas);
    struct property majority = { replicas >= USUAL_REPLICAS ? "min.insync.replicas" : NULL,
                                 arena_format(arena, "%d", replicas / 2 + 1) };
    const struct new_topic tries[] = {
        { topic.name, topic.settings, { majority, topic.wish }, .replicas = replicas },
        { topic.name, topic.settings, { majority }, .replicas = replicas },
        { topic.name, topic.settings, .replicas = MIN(replicas, survey.brokers) },
        { topic.name, .settings = topic.settings },
    };
    array_foreach(wanted, tries, LENGTH(tries)) {
        if (request_topic(client, *wanted, deadline, err))
            return true;
        if (err->kind != FAULT_TOPIC)
            break;
    }
    return error_wrap(err, "creating topic \"%s\"", topic.name);
}

bool own_topic_provide(struct client *client, struct own_topic topic, enum retention *retention,
                       usec_t deadline, struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    struct properties settings;
    if (request_settings(client, RD_KAFKA_RESOURCE_TOPIC, topic.name, arena, &settings, deadline, err)) {
        *retention = retention_of(settings);
        return true;
    }
    struct survey survey = { 0 };
    if (err->kind != FAULT_TOPIC || !take_survey(client, topic.name, &survey, deadline, err))
        return false;
    *retention = survey.has_topic ? RETENTION_UNKNOWN : RETENTION_FOR_EVER;
    return survey.has_topic || create(client, topic, survey, arena, deadline, err);
}
