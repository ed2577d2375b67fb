#include "kafka/routes.h"

#include <sys/param.h>

#include "kafka/errors.h"
#include "kafka/requests.h"

#define TRUST_GOOD_METADATA (30 * SECOND)
#define TRUST_BAD_METADATA (50 * MILLISECOND)
#define LOOKUP_TIMEOUT (2 * SECOND)

void routes_clear(struct routes *routes)
{
    struct topic *topic = routes->topics;
    HASH_CLEAR(hh, routes->topics);
    while (topic) {
        struct topic *next = topic->hh.next;
        array_foreach(partition, topic->partitions, topic->partitions_allocated)
            free(*partition);
        free((void *)topic->partitions);
        rd_kafka_topic_destroy(topic->handle);
        free(topic->name);
        free(topic);
        topic = next;
    }
}

size_t routes_topic_count(const struct routes *routes)
{
    return HASH_COUNT(routes->topics);
}

bool routes_trusts(const struct routes *routes, const char *name)
{
    struct topic *topic;
    HASH_FIND_STR(routes->topics, name, topic);
    return topic && !topic->error && clock_now() < topic->stale_at;
}

static struct topic *find_topic(struct routes *routes, struct slice name)
{
    struct topic *topic;
    HASH_FIND(hh, routes->topics, name.data, name.size, topic);
    if (topic)
        return topic;
    topic = allocate(struct topic, 1);
    topic->name = must(strdup(name.data));
    topic->handle = must(rd_kafka_topic_new(routes->client->handle, topic->name, NULL));
    HASH_ADD_KEYPTR(hh, routes->topics, topic->name, name.size, topic);
    return topic;
}

/* Asks only when a replica is out of sync. 0 if the cluster will not say: the leader then has to. */
static int replicas_needed(struct client *client, const struct topic *topic,
                           const rd_kafka_metadata_topic_t *metadata, usec_t deadline)
{
    bool all_in_sync = true;
    array_foreach(partition, metadata->partitions, metadata->partition_cnt)
        all_in_sync &= partition->isr_cnt >= partition->replica_cnt;
    if (all_in_sync)
        return 0;
    scoped_struct(arena) arena = arena_new();
    struct properties settings = { 0 };
    struct error unimportant;
    request_settings(client, RD_KAFKA_RESOURCE_TOPIC, topic->name, arena, &settings, deadline, &unimportant);
    return (int)strtol(settings_value(settings, "min.insync.replicas"), NULL, 10);
}

static void learn(struct topic *topic, const rd_kafka_metadata_topic_t *metadata, int needed)
{
    topic->partition_count = (size_t)metadata->partition_cnt;
    topic->error = metadata->err ?: topic->partition_count ? 0 : RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE;
    while (topic->partitions_allocated < topic->partition_count) {
        struct partition *partition = allocate(struct partition, 1);
        *partition = (struct partition){ .topic = topic, .id = (int32_t)topic->partitions_allocated };
        *array_push(topic->partitions, topic->partitions_allocated) = partition;
    }
    array_foreach(told, metadata->partitions, topic->partition_count)
        if ((size_t)told->id < topic->partition_count) {
            topic->partitions[told->id]->has_leader = told->leader >= 0;
            topic->partitions[told->id]->lacks_replicas = told->isr_cnt < MIN(needed, told->replica_cnt);
        }
    topic->stale_at = clock_now() + (topic->error ? TRUST_BAD_METADATA : TRUST_GOOD_METADATA);
}

static bool look_up(struct routes *routes, struct topic *topic, usec_t deadline)
{
    const rd_kafka_metadata_t *metadata;
    if (routes->client->in_doubt || clock_now() >= deadline)
        return false;
    deadline = MIN(deadline, clock_now() + LOOKUP_TIMEOUT);
    if (rd_kafka_metadata(routes->client->handle, false, topic->handle, &metadata,
                          clock_ms_until(deadline))) {
        routes->client->in_doubt = true;
        return false;
    }
    static const rd_kafka_metadata_topic_t unknown = { .err = RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC };
    const rd_kafka_metadata_topic_t *told = metadata->topic_cnt ? metadata->topics : &unknown;
    learn(topic, told, replicas_needed(routes->client, topic, told, deadline));
    rd_kafka_metadata_destroy(metadata);
    return true;
}

static bool is_open(const struct partition *partition)
{
    return partition->has_leader && !partition->lacks_replicas && !partition->flight;
}

/* Keyless records of one claim travel together, to the next partition that is open. */
static struct partition *keyless_partition(struct topic *topic)
{
    for (size_t i = 0; i < topic->partition_count; i++) {
        struct partition *partition = topic->partitions[(topic->keyless_turn + i) % topic->partition_count];
        if (is_open(partition))
            return partition;
    }
    return NULL;
}

static int32_t choose_partition(struct topic *topic, const struct record *record)
{
    if (record->partition != ANY_PARTITION)
        return record->partition;
    if (record->key.data)
        return rd_kafka_msg_partitioner_murmur2(topic->handle, record->key.data, record->key.size,
                                                (int32_t)topic->partition_count, NULL, NULL);
    return (keyless_partition(topic) ?: topic->partitions[0])->id;
}

static void explain_topic(const struct topic *topic, struct arena *arena, struct event *event)
{
    event->outcome = kafka_fault_of(topic->error) == FAULT_ROW ? OUTCOME_BAD : OUTCOME_NO_TOPIC;
    event->reason =
        topic->error == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART
            ? arena_format(arena, "topic \"%s\" does not exist", topic->name)
            : arena_format(arena, "topic \"%s\": %s", topic->name, rd_kafka_err2str(topic->error));
}

static struct partition *assign(struct topic *topic, struct arena *arena, struct event *event)
{
    if (topic->error) {
        explain_topic(topic, arena, event);
        return NULL;
    }

    event->partition = choose_partition(topic, &event->record);
    struct partition *partition =
        (size_t)event->partition < topic->partition_count ? topic->partitions[event->partition] : NULL;
    if (partition && is_open(partition))
        return partition;

    /* With every partition shut, one hold on the topic serves for any number of keys. */
    event->outcome = keyless_partition(topic) ? OUTCOME_NO_PARTITION : OUTCOME_NO_TOPIC;
    event->reason = arena_format(arena, "partition %d of topic \"%s\" %s", event->partition, topic->name,
                                 !partition              ? "does not exist"
                                 : partition->flight     ? "has not confirmed its last records"
                                 : partition->has_leader ? "has too few replicas in sync"
                                                         : "has no leader");
    topic->stale_at = MIN(topic->stale_at, clock_now() + TRUST_BAD_METADATA);
    return NULL;
}

struct partition **routes_assign(struct routes *routes, struct batch *batch, usec_t deadline)
{
    struct partition **partitions = arena_array(batch->arena, struct partition *, batch->count);
    struct topic *topic = NULL;
    /* One instant for all, so that a topic is looked up at most once and a key cannot get two answers. */
    usec_t now = clock_now();

    batch_foreach(event, batch) {
        if (event->outcome != OUTCOME_PENDING)
            continue;
        if (!topic || strcmp(topic->name, event->record.topic.data) != 0)
            topic = find_topic(routes, event->record.topic);
        if (now < topic->stale_at || look_up(routes, topic, deadline))
            partitions[event - batch->events] = assign(topic, batch->arena, event);
        else
            event->outcome = OUTCOME_SKIPPED;
    }
    return partitions;
}
