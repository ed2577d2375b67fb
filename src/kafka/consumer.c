#include "kafka/consumer.h"

#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/stop.h"
#include "base/text.h"
#include "kafka/errors.h"
#include "kafka/offsets.h"
#include "kafka/requests.h"

DEFINE_SCOPED(rd_kafka_topic_partition_t, rd_kafka_topic_partition_destroy)

#define ANSWER_WITHIN (250 * MILLISECOND)
#define LEAVE_WITHIN (3 * SECOND)
#define CHECK_INTERVAL (200 * MILLISECOND)
#define CHECK_HOLDS_FOR (20 * MILLISECOND) /* too short to delete a topic, make it anew and fill it */
#define IDLE_CHECK_INTERVAL (2 * SECOND)
#define LONGEST_SILENCE (6 * SECOND)
#define LONGEST_JOIN (20 * SECOND)
#define LONGEST_HUNGER MINUTE

enum {
    RECORD_OVERHEAD = 512,
    LONG_STREAK = 4 << 20, /* less than this cannot have filled librdkafka's queue */
};

static const struct property defaults[] = {
    /* The least that a broker allows by default: it is how long a killed member keeps its partitions. */
    { "session.timeout.ms", "6000" },
    { "heartbeat.interval.ms", "500" },
    /* An answer gives no record until all of it has arrived. A larger record batch still comes whole. */
    { "fetch.max.bytes", "1048576" },
    { "fetch.wait.max.ms", "100" },
    /* How soon a new topic or partition is noticed. */
    { "topic.metadata.refresh.interval.ms", "3000" },
    { "queued.min.messages", "20000" },
    { "queued.max.messages.kbytes", "8192" },
    { 0 },
};

static rd_kafka_topic_partition_list_t *list_of(const struct intake *intake, int64_t offset)
{
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_list_add(list, intake->topic, intake->partition)->offset = offset;
    return list;
}

static void set_paused(struct consumer *consumer, struct intake *intake, bool paused)
{
    if (intake->paused == paused)
        return;
    scoped(rd_kafka_topic_partition_list_t) list = list_of(intake, RD_KAFKA_OFFSET_INVALID);
    (paused ? rd_kafka_pause_partitions : rd_kafka_resume_partitions)(consumer->client->handle, list);
    intake->paused = paused;
}

void consumer_pause(struct consumer *consumer, struct intake *intake)
{
    if (intake->can_pause)
        set_paused(consumer, intake, true);
}

static size_t message_size(const rd_kafka_message_t *message)
{
    return message->key_len + message->len;
}

static void drop_records(struct intake *intake, size_t count)
{
    for (; count > 0 && intake->first; count--) {
        struct fetched *fetched = intake->first;
        intake->first = fetched->next;
        intake->count--;
        intake->bytes -= message_size(fetched->message);
        rd_kafka_event_destroy(fetched->owner);
        free(fetched);
    }
}

void consumer_advance(struct consumer *consumer, struct intake *intake, size_t count)
{
    if (count > 0) {
        drop_records(intake, count - 1);
        intake->witness = witness_of(intake->first->message);
        drop_records(intake, 1);
        intake->ready -= count;
    }
    if (!intake->first)
        set_paused(consumer, intake, false);
}

static void drop_intakes(struct consumer *consumer)
{
    array_foreach(intake, consumer->intakes, consumer->intake_count) {
        drop_records(intake, intake->count);
        set_paused(consumer, intake, false); /* or it would still be paused when it came back */
    }
    free(take(consumer->intakes));
    if (consumer->assignment)
        rd_kafka_topic_partition_list_destroy(take(consumer->assignment));
    consumer->intake_count = 0;
    consumer->generation++;
    consumer->fed_at = clock_now();
}

static bool check(struct consumer *consumer, struct error *err)
{
    consumer->checked_events = rd_kafka_queue_length(consumer->events);
    consumer->is_outdated = !offsets_check(consumer, err);
    consumer->checked_at = clock_now();
    return !consumer->is_outdated;
}

static bool commit_last(struct consumer *consumer, struct error *err)
{
    return consumer->intake_count == 0 || consumer->is_outdated || consumer->is_unanswered ||
           consumer->client->in_doubt || check(consumer, err);
}

/* All at once, since only the cooperative protocol can add one partition to the others. */
static void assign(struct consumer *consumer)
{
    scoped(rd_kafka_topic_partition_list_t) started = rd_kafka_topic_partition_list_new(0);
    array_foreach(intake, consumer->intakes, consumer->intake_count) {
        intake->is_assigned = intake->has_started;
        intake->can_pause = false; /* librdkafka resumes after the last record that it gave since this call */
        if (intake->has_started)
            rd_kafka_topic_partition_list_add(started, intake->topic, intake->partition)->offset =
                intake->position < 0 ? RD_KAFKA_OFFSET_BEGINNING : intake->position;
    }
    rd_kafka_assign(consumer->client->handle, consumer->has_joined ? started : NULL);
}

void consumer_start(struct consumer *consumer)
{
    array_foreach(intake, consumer->intakes, consumer->intake_count)
        if (intake->has_started && !intake->is_assigned)
            assign(consumer);
}

static bool rebalance(struct consumer *consumer, rd_kafka_event_t *event, struct error *err)
{
    bool is_current = commit_last(consumer, err);
    drop_intakes(consumer);
    consumer->has_joined = rd_kafka_event_error(event) == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
    if (consumer->has_joined) {
        consumer->assignment = rd_kafka_topic_partition_list_copy(rd_kafka_event_topic_partition_list(event));
        consumer->intakes = allocate(struct intake, (size_t)consumer->assignment->cnt);
        array_foreach(given, consumer->assignment->elems, consumer->assignment->cnt)
            consumer->intakes[consumer->intake_count++] =
                (struct intake){ .topic = given->topic, .partition = given->partition, .position = -1 };
    }
    assign(consumer);
    return is_current;
}

struct consumer *consumer_new(const struct kafka_config *kafka, const char *group, struct names topics,
                              struct error *err)
{
    scoped(char) events = text_format("%d", RD_KAFKA_EVENT_REBALANCE);
    const struct property required[] = {
        { "group.id", group },
        { "isolation.level", "read_committed" },
        { "auto.offset.reset", "earliest" },
        { "enable.auto.commit", "false" },
        { "enable.auto.offset.store", "false" },
        { "enable.partition.eof", "true" },
        { "allow.auto.create.topics", "false" },
        { "partition.assignment.strategy", "roundrobin,range" },
        { "enabled_events", events },
        FETCHING_PROPERTIES,
        { 0 },
    };
    scoped_struct(client) client =
        client_new(kafka, &(struct client_options){ RD_KAFKA_CONSUMER, defaults, required, NULL }, err);
    if (!client)
        return NULL;

    scoped(rd_kafka_topic_partition_list_t) wanted = rd_kafka_topic_partition_list_new((int)topics.count);
    array_foreach(topic, topics.items, topics.count)
        rd_kafka_topic_partition_list_add(wanted, *topic, RD_KAFKA_PARTITION_UA);
    rd_kafka_resp_err_t code = rd_kafka_subscribe(client->handle, wanted);
    if (code) {
        error_set(err, FAULT_OUTBOX, "subscribing to the topics: %s", rd_kafka_err2str(code));
        return NULL;
    }
    struct consumer *consumer = allocate(struct consumer, 1);
    consumer->events = must(rd_kafka_queue_get_consumer(client->handle));
    consumer->news_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    must(consumer->news_fd < 0 ? NULL : consumer);
    rd_kafka_queue_io_event_enable(consumer->events, consumer->news_fd, &(eventfd_t){ 1 }, sizeof(eventfd_t));
    consumer->client = take(client);
    consumer->fed_at = clock_now();
    return consumer;
}

/* rd_kafka_consumer_close() has no deadline. */
static void leave_group(struct consumer *consumer)
{
    rd_kafka_t *handle = consumer->client->handle;
    usec_t deadline = clock_now() + (consumer->client->in_doubt ? 0 : LEAVE_WITHIN);
    scoped(rd_kafka_queue_t) farewells = rd_kafka_queue_new(handle);
    rd_kafka_error_t *error = rd_kafka_consumer_close_queue(handle, farewells);
    while (!error && !rd_kafka_consumer_closed(handle) && clock_now() < deadline) {
        scoped(rd_kafka_event_t) event = rd_kafka_queue_poll(farewells, 10);
        if (rd_kafka_event_type(event) == RD_KAFKA_EVENT_REBALANCE)
            rd_kafka_assign(handle, NULL);
    }
    rd_kafka_error_destroy(error);
}

void consumer_free(struct consumer *consumer)
{
    if (!consumer)
        return;
    struct error unimportant;
    commit_last(consumer, &unimportant);
    drop_intakes(consumer);
    rd_kafka_queue_io_event_enable(consumer->events, -1, NULL, 0);
    close(consumer->news_fd);
    rd_kafka_queue_destroy(consumer->events);
    leave_group(consumer);
    client_free(consumer->client);
    free(consumer);
}

bool consumer_reach(struct consumer *consumer, usec_t deadline, struct error *err)
{
    if (!request_answer(consumer->client, consumer->intake_count > 0, deadline, err))
        return false;
    if (clock_now() - consumer->fed_at < LONGEST_HUNGER)
        return true;
    error_set(err, FAULT_OUTAGE,
              "Kafka answers, but none of the records that are left has arrived for a minute");
    return error_hint(err, "a partition may have no leader, or the link may be too narrow for its records");
}

struct intake *consumer_intake(const struct consumer *consumer, const char *topic, int32_t partition)
{
    array_foreach(intake, consumer->intakes, consumer->intake_count)
        if (intake->partition == partition && strcmp(intake->topic, topic) == 0)
            return intake;
    return NULL;
}

/* Takes the event, and gives the record's size. */
static size_t enqueue(struct consumer *consumer, rd_kafka_event_t *event)
{
    const rd_kafka_message_t *message = rd_kafka_event_message_next(event);
    struct intake *intake = consumer_intake(consumer, rd_kafka_topic_name(message->rkt), message->partition);
    if (!intake) {
        rd_kafka_event_destroy(event);
        return 0;
    }
    struct fetched *fetched = allocate(struct fetched, 1);
    *fetched = (struct fetched){ .message = message, .owner = event };
    *(intake->first ? &intake->last->next : &intake->first) = fetched;
    intake->last = fetched;
    intake->count++;
    intake->bytes += message_size(message);
    intake->position = message->offset + 1;
    intake->at_end = false;
    intake->can_pause = true;
    consumer->streak += message_size(message) + RECORD_OVERHEAD;
    return message_size(message);
}

/* The last offsets may be a transaction's marker, or aborted: then only the partition's end tells. */
static void reach_end(struct consumer *consumer, rd_kafka_event_t *event)
{
    scoped(rd_kafka_topic_partition_t) end = rd_kafka_event_topic_partition(event);
    struct intake *intake = end ? consumer_intake(consumer, end->topic, end->partition) : NULL;
    if (!intake)
        return;
    intake->position = end->offset;
    intake->at_end = true;
    consumer_advance(consumer, intake, 0);
}

/* librdkafka passes over records that it cannot decode, so no error that is unknown here may be ignored. */
static bool refuse(rd_kafka_event_t *event, struct error *err)
{
    rd_kafka_resp_err_t code = rd_kafka_event_error(event);
    enum fault kind = code == RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED ? FAULT_OUTBOX
                      : kafka_fault_of(code) == FAULT_TOPIC                ? FAULT_TOPIC
                                                                           : FAULT_OUTAGE;
    return error_set(err, kind, "reading from Kafka: %s", rd_kafka_event_error_string(event));
}

/* The group's offset would show that too, unless a commit that was under way has brought it back. */
static bool has_lost_partition(const struct consumer *consumer, rd_kafka_event_t *event)
{
    scoped(rd_kafka_topic_partition_t) about = rd_kafka_event_topic_partition(event);
    const struct intake *intake = about ? consumer_intake(consumer, about->topic, about->partition) : NULL;
    return intake && intake->is_assigned &&
           rd_kafka_event_error(event) == RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION;
}

void consumer_find_end(struct consumer *consumer, struct intake *intake)
{
    int64_t end =
        request_end(consumer->client, intake->topic, intake->partition, clock_now() + ANSWER_WITHIN);
    if (end >= 0)
        intake->end = end;
}

static int64_t lag_of(const struct consumer *consumer, struct intake *intake)
{
    int64_t start;
    int64_t end;
    if (!rd_kafka_get_watermark_offsets(consumer->client->handle, intake->topic, intake->partition, &start,
                                        &end))
        intake->end = MAX(intake->end, end);
    return intake->position < 0 ? 0 : MAX(intake->end, intake->position) - intake_first_undone(intake);
}

int64_t consumer_lag(struct consumer *consumer)
{
    int64_t lag = 0;
    array_foreach(intake, consumer->intakes, consumer->intake_count)
        lag += lag_of(consumer, intake);
    return lag;
}

/* See request_end(). */
static void wake_fetcher(struct consumer *consumer)
{
    struct intake *furthest = NULL;
    int64_t most = 0;
    array_foreach(intake, consumer->intakes, consumer->intake_count) {
        int64_t unread = lag_of(consumer, intake) - (int64_t)intake->count;
        if (!intake->paused && unread > most) {
            most = unread;
            furthest = intake;
        }
    }
    if (furthest)
        consumer_find_end(consumer, furthest);
}

static rd_kafka_event_t *next_event(struct consumer *consumer)
{
    rd_kafka_event_t *event = rd_kafka_queue_poll(consumer->events, 0);
    consumer->has_more = event != NULL;
    consumer->checked_events -= event ? consumer->checked_events > 0 : consumer->checked_events;
    if (event)
        return event;
    if (consumer->streak >= LONG_STREAK)
        wake_fetcher(consumer);
    consumer->streak = 0;
    return NULL;
}

static bool read_events(struct consumer *consumer, size_t records, size_t bytes, struct error *err)
{
    eventfd_read(consumer->news_fd, &(eventfd_t){ 0 });
    for (size_t read = 0, size = 0; read < records && size < bytes;) {
        scoped(rd_kafka_event_t) event = next_event(consumer);
        if (!event)
            break;
        if (rd_kafka_event_type(event) == RD_KAFKA_EVENT_FETCH) {
            size += enqueue(consumer, take(event));
            read++;
        } else if (rd_kafka_event_type(event) == RD_KAFKA_EVENT_REBALANCE) {
            if (!rebalance(consumer, event, err))
                return false;
        } else if (rd_kafka_event_error(event) == RD_KAFKA_RESP_ERR__PARTITION_EOF) {
            reach_end(consumer, event);
        } else if (rd_kafka_event_type(event) == RD_KAFKA_EVENT_ERROR) {
            consumer->is_outdated = has_lost_partition(consumer, event);
            return refuse(event, err);
        }
    }
    return true;
}

static bool is_check_due(const struct consumer *consumer)
{
    usec_t age = clock_now() - consumer->checked_at;
    array_foreach(intake, consumer->intakes, consumer->intake_count) {
        bool has_records = intake->ready < intake->count;
        bool has_moved = intake->committed != intake_first_undone(intake);
        usec_t interval = has_records && consumer->checked_events == 0 ? CHECK_HOLDS_FOR
                          : has_records || has_moved                   ? CHECK_INTERVAL
                                                                       : IDLE_CHECK_INTERVAL;
        if (intake->has_started && intake->position >= 0 && age >= interval)
            return true;
    }
    return false;
}

/* In a topic made anew, librdkafka goes on from the old offset without a word. */
static bool release_records(struct consumer *consumer, struct error *err)
{
    if (is_check_due(consumer) && !check(consumer, err))
        return false;
    bool is_fed = false;
    bool expects_more = false;
    array_foreach(intake, consumer->intakes, consumer->intake_count) {
        if (intake->is_checked)
            intake->ready = intake->count;
        is_fed |= intake->ready > 0;
        expects_more |= !intake->at_end || intake->first;
    }
    if (is_fed || !expects_more)
        consumer->fed_at = clock_now();
    return true;
}

bool consumer_poll(struct consumer *consumer, size_t records, size_t bytes, struct error *err)
{
    if (clock_now() - consumer->watched_at >= CHECK_INTERVAL) {
        fetching_watch(consumer->client, consumer->has_joined ? LONGEST_SILENCE : LONGEST_JOIN);
        consumer->watched_at = clock_now();
    }
    return read_events(consumer, records, bytes, err) && release_records(consumer, err);
}
