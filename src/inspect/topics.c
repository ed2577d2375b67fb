/* The topics that records, dead letters and exactly_once's markers go to. */
#include "inspect/topics.h"

#include <inttypes.h>

#include "base/text.h"
#include "config/tenants.h"
#include "kafka/own_topics.h"

#define LETTER_SETTINGS "cleanup.policy=delete,retention.ms=-1,retention.bytes=-1"

/* One topic under inspection. */
struct subject {
    struct inspection *in;
    struct cluster *cluster;
    const char *kind;
    const char *name;
    const rd_kafka_metadata_topic_t *metadata;
    struct properties settings;
};

static void find(const struct subject *topic, enum verdict verdict, const char *format, ...) PRINTF(3);

static void find(const struct subject *topic, enum verdict verdict, const char *format, ...)
{
    scoped(char) finding = text_of_arguments(format);
    report_finding(topic->in->report, verdict, "%s \"%s\" %s", topic->kind, topic->name, finding);
}

static const char *broker(const struct subject *topic)
{
    return topic->cluster->client->config->brokers.items[0];
}

static void suggest_creating(const struct subject *topic, const char *options)
{
    report_fix("kafka-topics.sh --bootstrap-server %s --create --topic %s%s", broker(topic), topic->name,
               options);
}

static void suggest_settings(const struct subject *topic, const char *settings)
{
    report_fix("kafka-configs.sh --bootstrap-server %s --alter --topic %s --add-config %s", broker(topic),
               topic->name, settings);
}

static int64_t setting(const struct subject *topic, const char *name)
{
    return strtoll(settings_value(topic->settings, name), NULL, 10);
}

static bool has_policy(const struct subject *topic, const char *policy)
{
    return strstr(settings_value(topic->settings, "cleanup.policy"), policy) != NULL;
}

/* NEVER if records do not expire. */
static usec_t retention(const struct subject *topic)
{
    int64_t milliseconds = setting(topic, "retention.ms");
    bool expires = has_policy(topic, "delete") && milliseconds >= 0 && milliseconds < NEVER / MILLISECOND;
    return expires ? milliseconds * MILLISECOND : NEVER;
}

static bool check_partitions(const struct subject *topic)
{
    int64_t needed = setting(topic, "min.insync.replicas");
    array_foreach(partition, topic->metadata->partitions, topic->metadata->partition_cnt) {
        if (partition->leader < 0 ||
            (partition->isr_cnt < needed && partition->isr_cnt < partition->replica_cnt)) {
            find(topic, VERDICT_PROBLEM, "takes no records in partition %d, which has %s", partition->id,
                 partition->leader < 0 ? "no leader" : "too few replicas in sync");
            report_hint("bring back the brokers that hold its replicas");
            return false;
        }
        if (partition->replica_cnt < needed) {
            find(topic, VERDICT_WARNING,
                 "has fewer replicas than its min.insync.replicas of %" PRId64
                 ", so a broker may refuse every record",
                 needed);
            suggest_settings(
                topic, arena_format(topic->in->arena, "min.insync.replicas=%d", partition->replica_cnt));
            return false;
        }
    }
    return true;
}

/* Says whether the settings of a topic that exists could be read. */
static bool describe(struct subject *topic)
{
    struct arena *arena = topic->in->arena;
    struct error err;
    bool described = cluster_topic_settings(topic->cluster, arena, topic->name, &topic->settings, &err);
    const char *partitions = counted(arena, topic->metadata->partition_cnt, "partition");
    if (!check_partitions(topic))
        return described;
    if (!described) {
        find(topic, VERDICT_UNTRIED, "has %s; its limits could not be read: %s", partitions, err.message);
        return false;
    }
    find(topic, VERDICT_OK, "has %s, takes records of up to %" PRId64 " bytes, and keeps them %s", partitions,
         setting(topic, "max.message.bytes"),
         retention(topic) != NEVER ? arena_format(arena, "for %s", duration_in_words(arena, retention(topic)))
         : has_policy(topic, "compact") ? "until compacted"
                                        : "with no time limit");
    return true;
}

static void check_demands(const struct subject *topic, const struct destination *demands)
{
    if (demands->largest > (size_t)setting(topic, "max.message.bytes")) {
        find(topic, VERDICT_WARNING,
             "will refuse a pending record of %zu bytes, unless compression shrinks it", demands->largest);
        suggest_settings(topic,
                         arena_format(topic->in->arena, "max.message.bytes=%zu", 2 * demands->largest));
    }
    if (has_policy(topic, "compact") && (demands->has_keyless || !topic->in->config->key.setting.text)) {
        find(topic, VERDICT_PROBLEM, "is compacted, and so refuses records without a key");
        report_hint("set `key` to a value that is never NULL");
    }
    bool keeps_our_time =
        strcmp(settings_value(topic->settings, "message.timestamp.type"), "CreateTime") == 0;
    if (demands->earliest > 0 && keeps_our_time &&
        clock_wall() / MILLISECOND - demands->earliest > retention(topic) / MILLISECOND) {
        find(topic, VERDICT_WARNING,
             "may delete pending records on arrival: their `timestamp` is beyond its retention");
        report_hint("leave `timestamp` out until the backlog has gone, or raise retention.ms");
    }
}

static void check_destination(struct subject topic, const struct destination *demands, bool created_on_use)
{
    if (!topic.metadata) {
        find(&topic, created_on_use ? VERDICT_WARNING : VERDICT_PROBLEM, "%s",
             created_on_use ? "does not exist; the broker will create it with its own defaults"
                            : "does not exist, or this user has no ACL for it");
        suggest_creating(&topic, "");
        return;
    }
    if (describe(&topic))
        check_demands(&topic, demands);
    if (demands->highest_partition >= topic.metadata->partition_cnt) {
        find(&topic, VERDICT_PROBLEM, "has no partition %d, which a pending row asks for",
             demands->highest_partition);
        report_fix("kafka-topics.sh --bootstrap-server %s --alter --topic %s --partitions %" PRId64,
                   broker(&topic), topic.name, (int64_t)demands->highest_partition + 1);
    }
}

/* For a topic that the relay creates when it needs it. Says whether it exists, with settings to judge. */
static bool describe_own(struct subject *topic, const char *options)
{
    struct error err;
    if (topic->metadata) {
        int replicas = topic->metadata->partition_cnt > 0 ? topic->metadata->partitions->replica_cnt : 0;
        if (replicas == 1 && topic->cluster->metadata->broker_cnt > 1) {
            find(topic, VERDICT_WARNING, "has one replica, and would be lost with its broker");
            report_hint("add replicas with kafka-reassign-partitions.sh");
        }
        return describe(topic);
    }
    if (cluster_would_create(topic->cluster, topic->name, &err)) {
        find(topic, VERDICT_OK, "will be created when it is needed");
        return false;
    }
    find(topic, VERDICT_PROBLEM, "is missing or hidden from this user, and cannot be created: %s",
         err.message);
    suggest_creating(topic, options);
    return false;
}

static void check_dead_letters(struct subject topic)
{
    if (!describe_own(&topic, " --partitions 1 --config retention.ms=-1 --config retention.bytes=-1"))
        return;
    if (has_policy(&topic, "compact"))
        find(&topic, VERDICT_PROBLEM, "is compacted, so a letter would erase the earlier ones of its key");
    else if (retention_of(topic.settings) == RETENTION_LIMITED)
        find(&topic, VERDICT_WARNING, "lets letters expire, and a letter may be the only copy of its event");
    else
        return;
    suggest_settings(&topic, LETTER_SETTINGS);
}

static void check_compacted(struct subject topic, const char *danger)
{
    if (!describe_own(&topic, " --partitions 1 --config cleanup.policy=compact") ||
        retention_of(topic.settings) == RETENTION_FOR_EVER)
        return;
    find(&topic, VERDICT_PROBLEM, "%s", danger);
    suggest_settings(&topic, "cleanup.policy=compact");
}

enum {
    TOPICS_TOLD_APART = 5,
};

static struct subject subject_of(struct inspection *in, struct cluster *cluster, const char *kind,
                                 const char *name)
{
    return (struct subject){ in, cluster, kind, name, .metadata = cluster_topic(cluster, name) };
}

void check_topics(struct inspection *in, struct cluster *cluster)
{
    const struct outbox_config *config = in->config;
    bool created_on_use = cluster_creates_topics_on_use(cluster);
    if (in->destination_count == 0)
        report_finding(in->report, VERDICT_UNTRIED, "the topics, since no row names one yet");
    bool letters_are_apart = true;
    /* With a topic for each tenant, they are alike too. */
    bool gathers = outbox_has_tenants(config) && in->destination_count > TOPICS_TOLD_APART;
    array_foreach(to, in->destinations, in->destination_count) {
        if (gathers)
            report_tenant((struct tenant){ to->topic, to->topic, to->topic });
        check_destination(subject_of(in, cluster, "topic", to->topic), to, created_on_use);
        letters_are_apart &= strcmp(to->topic, config->dead_letter.topic) != 0;
    }
    report_end_tenants();
    if (!letters_are_apart) {
        report_finding(in->report, VERDICT_PROBLEM, "rows go to the dead-letter topic \"%s\"",
                       config->dead_letter.topic);
        report_hint("give dead_letter.topic another name, or consumers would get the bad rows");
    } else if (config->dead_letter.max_per_minute > 0) {
        check_dead_letters(subject_of(in, cluster, "dead-letter topic", config->dead_letter.topic));
    }
    if (source_kind_of(config)->describe_position)
        check_compacted(subject_of(in, cluster, "cursor topic", config->marker_topic),
                        "lets the position expire");
    else if (config->delivery == DELIVERY_EXACTLY_ONCE)
        check_compacted(subject_of(in, cluster, "marker topic", config->marker_topic),
                        "lets markers expire, after which a batch could be sent twice");
    if (in->transactional_id)
        report_finding(in->report, VERDICT_UNTRIED,
                       "transactional id \"%s\", since using it would fence a running relay",
                       in->transactional_id);
}

void check_inbox_topics(struct inspection *in, const struct inbox_config *inbox, struct cluster *cluster)
{
    array_foreach(name, inbox->topics.items, inbox->topics.count) {
        struct subject topic = subject_of(in, cluster, "topic", *name);
        if (topic.metadata) {
            describe(&topic);
            continue;
        }
        find(&topic, VERDICT_PROBLEM, "does not exist, or this user has no ACL for it");
        suggest_creating(&topic, "");
    }
    if (inbox->dead_letter.max_per_minute > 0)
        check_dead_letters(subject_of(in, cluster, "dead-letter topic", inbox->dead_letter.topic));
}
