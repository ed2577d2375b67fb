#include "kafka/routes.h"

#include <sys/param.h>

#include "kafka/errors.h"

#define TRUST_GOOD_METADATA (30 * SECOND)
#define TRUST_BAD_METADATA (50 * MILLISECOND)
#define LOOKUP_TIMEOUT (2 * SECOND)
#define IDLE_AFTER (250 * MILLISECOND)
#define GLANCE_TIMEOUT (20 * MILLISECOND)

/* The time that one wave may spend on look-ups. */
struct allowance {
    usec_t start;
    usec_t deadline;
    usec_t glance_deadline;
};

void routes_clear(struct routes *routes)
{
    struct topic *topic = routes->topics;
    HASH_CLEAR(hh, routes->topics);
    for (struct topic *next; topic; topic = next) {
        next = topic->hh.next;
        array_foreach(partition, topic->partitions, topic->partitions_allocated)
            free(*partition);
        free((void *)topic->partitions);
        free(topic->name);
        free(topic);
    }
    *routes = (struct routes){ 0 };
}

struct topic *routes_topic(struct routes *routes, struct slice name)
{
    struct topic *topic;
    HASH_FIND(hh, routes->topics, name.data, name.size, topic);
    if (topic)
        return topic;
    topic = allocate(struct topic, 1);
    topic->name = must(strdup(name.data));
    HASH_ADD_KEYPTR(hh, routes->topics, topic->name, name.size, topic);
    return topic;
}

static void note_replaced(struct routes *routes, struct topic *topic)
{
    routes->any_is_replaced = topic->is_replaced = true;
    topic->is_provided = false;
}

bool routes_look_up(struct routes *routes, struct topic *topic, usec_t deadline)
{
    scoped_struct(arena) arena = arena_new();
    struct topic_info info;
    if (clock_now() >= deadline || !producer_look_up(routes->producer, topic->name, arena, &info, deadline))
        return false;
    bool is_gone = info.error == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
    if ((is_gone || !info.error) && info.partition_count < topic->partitions_allocated)
        note_replaced(routes, topic);

    topic->error = info.error;
    topic->partition_count = info.partition_count;
    while (topic->partitions_allocated < topic->partition_count) {
        struct partition *partition = allocate(struct partition, 1);
        *partition = (struct partition){ topic, (int32_t)topic->partitions_allocated, .last_offset = -1 };
        *array_push(topic->partitions, topic->partitions_allocated) = partition;
    }
    for (size_t i = 0; i < topic->partition_count; i++)
        topic->partitions[i]->info = info.partitions[i];
    topic->stale_at = clock_now() + (topic->error ? TRUST_BAD_METADATA : TRUST_GOOD_METADATA);
    return true;
}

/* A topic that has been idle may have been made anew meanwhile, which is worth a glance and no long wait. */
static bool refresh(struct routes *routes, struct topic *topic, struct allowance *allowance)
{
    bool was_idle = allowance->start - topic->used_at > IDLE_AFTER;
    topic->used_at = allowance->start;
    if (allowance->start < topic->stale_at) {
        if (was_idle && allowance->glance_deadline) {
            routes_look_up(routes, topic, allowance->glance_deadline);
            routes->next_glance = allowance->start + IDLE_AFTER;
        }
        return true;
    }
    if (routes_look_up(routes, topic, MIN(allowance->deadline, clock_now() + LOOKUP_TIMEOUT)))
        return true;
    producer_doubt(routes->producer);
    allowance->deadline = allowance->glance_deadline = 0;
    return false;
}

static bool is_open(const struct partition *partition)
{
    return partition->info.has_leader && !partition->info.lacks_replicas && !partition->flight;
}

/* Keyless records of one wave travel together, to the next partition that is open. */
static struct partition *keyless_partition(const struct topic *topic)
{
    for (size_t i = 0; i < topic->partition_count; i++) {
        struct partition *partition = topic->partitions[(topic->keyless_turn + i) % topic->partition_count];
        if (is_open(partition))
            return partition;
    }
    return NULL;
}

static int32_t choose_partition(const struct topic *topic, const struct record *record)
{
    if (record->partition != ANY_PARTITION)
        return record->partition;
    if (record->key.data)
        return rd_kafka_msg_partitioner_murmur2(NULL, record->key.data, record->key.size,
                                                (int32_t)topic->partition_count, NULL, NULL);
    return (keyless_partition(topic) ?: topic->partitions[0])->id;
}

static struct partition *assign(struct topic *topic, struct arena *arena, struct outgoing *outgoing)
{
    struct delivery_report *report = &outgoing->report;
    if (topic->error) {
        report->status = kafka_fault_of(topic->error) == FAULT_ROW ? REPORT_REFUSED : REPORT_NO_TOPIC;
        report->reason =
            topic->error == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART
                ? arena_format(arena, "topic \"%s\" does not exist", topic->name)
                : arena_format(arena, "topic \"%s\": %s", topic->name, rd_kafka_err2str(topic->error));
        return NULL;
    }
    if (topic->is_replaced)
        return NULL;

    int32_t id = choose_partition(topic, outgoing->record);
    struct partition *partition = (size_t)id < topic->partition_count ? topic->partitions[id] : NULL;
    if (partition && is_open(partition))
        return partition;

    /* With every partition shut, one hold on the topic serves for any number of keys. */
    report->status = keyless_partition(topic) ? REPORT_NO_PARTITION : REPORT_NO_TOPIC;
    report->reason = arena_format(arena, "partition %d of topic \"%s\" %s", id, topic->name,
                                  !partition                   ? "does not exist"
                                  : partition->flight          ? "has not confirmed its last records"
                                  : partition->info.has_leader ? "has too few replicas in sync"
                                                               : "has no leader");
    topic->stale_at = MIN(topic->stale_at, clock_now() + TRUST_BAD_METADATA);
    return NULL;
}

struct partition **routes_assign(struct routes *routes, struct wave wave, struct arena *scratch,
                                 usec_t deadline)
{
    struct partition **partitions = arena_array(scratch, struct partition *, wave.count);
    /* One instant for all, so that a topic is looked up at most once and a key cannot get two answers. */
    usec_t now = clock_now();
    struct allowance allowance = { now, deadline, now >= routes->next_glance ? now + GLANCE_TIMEOUT : 0 };
    struct topic *topic = NULL;
    bool is_known = false;
    wave_foreach(outgoing, wave) {
        outgoing->report = (struct delivery_report){ .status = REPORT_NOT_SENT };
        if (!topic || strcmp(topic->name, outgoing->record->topic.data) != 0) {
            topic = routes_topic(routes, outgoing->record->topic);
            is_known = refresh(routes, topic, &allowance);
        }
        if (is_known)
            partitions[outgoing - wave.items] = assign(topic, wave.arena, outgoing);
    }
    return partitions;
}

void routes_note(struct routes *routes, const struct flight *flight)
{
    struct partition *partition = flight->route;
    struct topic *topic = partition->topic;
    if (!flight->error) {
        if (flight->last_offset <= partition->last_offset)
            note_replaced(routes, topic);
        partition->last_offset = flight->last_offset;
        topic->keyless_turn += flight->records && !flight->records[0]->record->key.data;
    } else if (kafka_fault_of(flight->error) != FAULT_ROW) {
        topic->stale_at = 0;
    } else if (kafka_is_too_large(flight->error) && flight->count > 1) {
        topic->max_flight_bytes = flight->bytes / 2;
    }
}
