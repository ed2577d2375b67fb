/* kafka/producer.h and kafka/latest.h, over logs in memory. Consumers are taken to read only what is
 * committed. */
#include <sys/param.h>
#include <utlist.h>

#include "deadletter/joiner.h"
#include "kafka/latest.h"
#include "kafka/producer.h"
#include "simulation.h"

#define RETRY_INTERVAL (100 * MILLISECOND)

enum {
    NARROW_BYTES_A_SECOND = 100000,
};

struct producer {
    bool is_transactional;
    bool is_broken;
    bool is_gone;
    bool in_doubt;
    unsigned epoch;
    bool must_abort;
    bool was_ended; /* its transaction, by a late request */
    /* A refused batch has used up sequence numbers, so the partition's next one fails the transaction. */
    bool has_gap[BROKER_TOPICS][MAX_PARTITIONS];
    struct request *step; /* of the transaction, while it is under way */
    struct producer_news news;
};

/* What a log keeps of a record: an event's entry, or a copy of one of the relay's own. */
struct stored {
    struct entry *entry;
    struct record copy;
    int topic;
};

/* A record batch, or a step of a transaction. */
struct request {
    struct request *prev;
    struct request *next;
    struct producer *producer;
    struct flight *flight;
    enum transaction_step step;
    usec_t due;
    bool is_served; /* and `due` is when the answer comes */
    bool is_answered;
    bool is_late_copy;
    rd_kafka_resp_err_t error;
    int64_t last_offset;
    int topic;
    int32_t partition;
    size_t bytes;
    struct stored *records;
    size_t count;
};

struct broker_state broker;

static struct request *requests;
static struct arena *copies;
static unsigned epoch;
static struct stored *uncommitted;
static size_t uncommitted_count;
static struct slice last_marker;
static struct joiner joiner = { .owner = "outbox" };

static usec_t one_way(void)
{
    usec_t latency = now < broker.slow_until ? table.config->claim_timeout / 4 : broker.latency;
    return latency + roll((unsigned)latency);
}

static int topic_named(const char *name)
{
    int topic = 0;
    while (strcmp(broker.topics[topic].name, name) != 0)
        topic++;
    return topic;
}

/* The broker. */

static void make_visible(const struct stored *stored)
{
    if (stored->entry) {
        ledger_note_arrival(stored->entry, false);
    } else if (stored->topic == LETTERS) {
        scoped_struct(dead_letter) letter = joiner_add(&joiner, &stored->copy);
        if (letter)
            ledger_note_arrival(ledger_find(&letter->record), true);
    } else if (stored->copy.payload.size > 0) {
        last_marker = stored->copy.payload;
    }
}

static void end_transaction(bool commits)
{
    note("the broker %s %zu records", commits ? "commits" : "aborts", uncommitted_count);
    array_foreach(stored, uncommitted, commits ? uncommitted_count : 0)
        make_visible(stored);
    free(take(uncommitted));
    uncommitted_count = 0;
}

static struct request *enqueue(struct request given)
{
    struct request *request = allocate(struct request, 1);
    *request = given;
    DL_APPEND(requests, request);
    return request;
}

static void serve_step(struct request *request)
{
    struct producer *producer = request->producer;
    if (request->step == TRANSACTION_FENCE) {
        producer->epoch = ++epoch;
    } else if (producer->epoch != epoch) {
        request->error = RD_KAFKA_RESP_ERR__FENCED;
        return;
    } else if (request->is_late_copy) {
        producer->was_ended = uncommitted_count > 0;
    } else if (broker.repeats_an_ending) {
        broker.repeats_an_ending = false;
        producer->news.closings.answered++;
        enqueue((struct request){ .producer = producer,
                                  .step = request->step,
                                  .is_late_copy = true,
                                  .due = now + roll_between(broker.latency, 64 * broker.latency) });
    }
    end_transaction(request->step == TRANSACTION_COMMIT);
}

static rd_kafka_resp_err_t judge(const struct request *request)
{
    struct producer *producer = request->producer;
    if (producer->is_transactional && (producer->epoch != epoch || producer->was_ended))
        return RD_KAFKA_RESP_ERR__FATAL;
    if (producer->has_gap[request->topic][request->partition]) {
        memset(producer->has_gap, 0, sizeof producer->has_gap);
        return RD_KAFKA_RESP_ERR__PURGE_QUEUE;
    }
    if (producer->must_abort && roll(2))
        return RD_KAFKA_RESP_ERR__PURGE_QUEUE;
    if (now < broker.topics[request->topic].missing_until)
        return RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC;
    if (request->bytes > broker.topics[request->topic].limit)
        return RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE;
    array_foreach(stored, request->records, request->count)
        if (stored->entry && stored->entry->trouble == TROUBLE_POISON)
            return RD_KAFKA_RESP_ERR_INVALID_RECORD;
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

/* False if the library has to send it again. */
static bool serve_batch(struct request *request)
{
    struct producer *producer = request->producer;
    struct broker_topic *topic = &broker.topics[request->topic];
    struct log *log = &topic->partitions[request->partition];
    bool hangs_up = request->bytes > HANG_UP_LIMIT && topic->limit > HANG_UP_LIMIT;
    producer->news.closings.hang_ups += hangs_up;
    if (hangs_up || (unsigned)request->partition >= topic->partition_count ||
        now < MAX(log->silent_until, MAX(log->leaderless_until, log->short_until)))
        return false;

    request->error = judge(request);
    if (request->error) {
        note("the broker refuses %zu records for %s: %s", request->count, topic->name,
             rd_kafka_err2name(request->error));
        producer->must_abort = producer->is_transactional;
        producer->has_gap[request->topic][request->partition] = producer->must_abort && request->error > 0;
        return true;
    }
    log->end += (int64_t)request->count;
    request->last_offset = log->end - 1;
    array_foreach(stored, request->records, request->count)
        if (producer->is_transactional)
            *array_push(uncommitted, uncommitted_count) = *stored;
        else
            make_visible(stored);
    return true;
}

static void drop(struct request *request)
{
    DL_DELETE(requests, request);
    free(request->records);
    free(request);
}

static struct request *first_due(void)
{
    struct request *first = NULL;
    struct request *request;
    DL_FOREACH(requests, request)
        if (!request->is_answered && (!first || request->due < first->due))
            first = request;
    return first;
}

usec_t broker_next_due(void)
{
    return first_due() ? first_due()->due : NEVER;
}

void broker_act(void)
{
    struct request *request = first_due();
    bool is_up = now >= broker.down_until;
    if (is_up && request->is_served) {
        request->is_answered = true;
    } else if (is_up && request->count == 0) {
        serve_step(request);
        request->is_served = true;
    } else if (is_up) {
        request->is_served = serve_batch(request);
    }
    request->due = now + (is_up && request->is_served ? one_way() : RETRY_INTERVAL);
    if (request->producer->is_gone || request->is_late_copy)
        drop(request);
}

/* The library. */

struct producer *producer_new(const struct kafka_config *kafka, struct producer_options options,
                              struct flight_limits *limits, struct error *err)
{
    (void)kafka, (void)err;
    *limits = (struct flight_limits){ 100000, 1000000 };
    current->producer = allocate(struct producer, 1);
    *current->producer = (struct producer){ .is_transactional = options.transactional_id, .in_doubt = true };
    return current->producer;
}

void broker_orphan(struct producer *producer)
{
    struct request *request;
    struct request *next;
    DL_FOREACH_SAFE(requests, request, next) {
        if (request->producer != producer || request->is_late_copy)
            continue;
        ledger_excuse_repeats();
        if (request->is_served || roll(2))
            drop(request);
    }
    if (producer)
        producer->is_gone = true;
}

void producer_free(struct producer *producer, bool is_last)
{
    (void)is_last;
    broker_orphan(producer);
}

void broker_break_producer(struct producer *producer)
{
    if (producer)
        producer->is_broken = true;
}

bool producer_is_broken(struct producer *producer)
{
    return producer->is_broken;
}

static bool ask(usec_t deadline, struct error *err)
{
    usec_t answer_at = MAX(now, broker.down_until) + 2 * one_way();
    sleep_until(MIN(answer_at, deadline));
    return answer_at <= deadline || error_set(err, FAULT_OUTAGE, "Kafka does not answer");
}

bool producer_answers(struct producer *producer, usec_t deadline, struct error *err)
{
    if (producer->in_doubt || now < broker.down_until)
        producer->in_doubt = !ask(deadline, err);
    return !producer->in_doubt;
}

void producer_doubt(struct producer *producer)
{
    producer->in_doubt = true;
}

bool producer_look_up(struct producer *producer, const char *name, struct arena *arena,
                      struct topic_info *info, usec_t deadline)
{
    (void)producer;
    struct error unimportant;
    if (!ask(deadline, &unimportant))
        return false;
    const struct broker_topic *topic = &broker.topics[topic_named(name)];
    if (now < topic->missing_until) {
        *info = (struct topic_info){ .error = RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART };
        return true;
    }
    *info = (struct topic_info){ 0, arena_array(arena, struct partition_info, MAX_PARTITIONS),
                                 topic->partition_count };
    array_foreach(log, topic->partitions, topic->partition_count)
        info->partitions[log - topic->partitions] =
            (struct partition_info){ now >= log->leaderless_until, now < log->short_until };
    return true;
}

bool producer_provide_topic(struct producer *producer, struct own_topic topic, enum retention *retention,
                            usec_t deadline, struct error *err)
{
    (void)producer;
    *retention = RETENTION_FOR_EVER;
    return ask(deadline, err) && (now >= broker.topics[topic_named(topic.name)].missing_until ||
                                  error_set(err, FAULT_TOPIC, "the topic may not be created"));
}

void producer_send(struct producer *producer, struct flight *flights)
{
    usec_t sent_at = now;
    struct flight *flight;
    copies = copies ?: arena_new();
    LL_FOREACH(flights, flight) {
        if (now < broker.narrow_until)
            sent_at += (usec_t)flight->bytes * SECOND / NARROW_BYTES_A_SECOND;
        struct request *request = enqueue((struct request){ .producer = producer,
                                                            .flight = flight,
                                                            .due = sent_at + one_way(),
                                                            .topic = topic_named(flight->topic),
                                                            .partition = flight->partition,
                                                            .bytes = flight->bytes,
                                                            .records = allocate(struct stored, flight->count),
                                                            .count = flight->count });
        for (size_t i = 0; i < flight->count; i++) {
            const struct record *record = flight->records[i]->record;
            request->records[i] = request->topic < TOPICS
                                      ? (struct stored){ .entry = ledger_find(record) }
                                      : (struct stored){ NULL, record_copy(copies, record), request->topic };
        }
        flight->unreported = flight->count;
    }
    if (now < broker.throttles_until)
        producer->news.throttle = roll_between(MILLISECOND, SECOND);
}

/* Gives the time of the next thing that could bring an answer, or 0 if a flight has landed. */
static usec_t report_flights(struct producer *producer)
{
    usec_t next_due = NEVER;
    struct request *request;
    struct request *next;
    DL_FOREACH_SAFE(requests, request, next) {
        if (request->producer != producer || !request->flight)
            continue;
        bool is_purged = !request->is_answered && producer->is_broken;
        if (!request->is_answered && !is_purged) {
            next_due = MIN(next_due, request->due);
            continue;
        }
        if (is_purged)
            ledger_excuse_repeats();
        request->flight->unreported = 0;
        request->flight->error = is_purged ? RD_KAFKA_RESP_ERR__FATAL : request->error;
        request->flight->last_offset = request->last_offset;
        producer->is_broken |= request->error == RD_KAFKA_RESP_ERR__FATAL;
        next_due = 0;
        drop(request);
    }
    return next_due;
}

struct producer_news producer_poll(struct producer *producer, usec_t deadline)
{
    for (usec_t due; (due = report_flights(producer)) && now < deadline;)
        sleep_until(MIN(due, deadline));
    struct producer_news news = producer->news;
    producer->news.throttle = 0;
    return news;
}

void producer_watch_connections(struct producer *producer)
{
    producer->news.closings.hang_ups = 0;
}

rd_kafka_resp_err_t producer_transact(struct producer *producer, enum transaction_step step, usec_t deadline,
                                      struct error *err)
{
    error_set(err, FAULT_OUTAGE, "the step has failed");
    if (producer->is_broken)
        return RD_KAFKA_RESP_ERR__FATAL;
    if (producer->must_abort && step != TRANSACTION_ABORT)
        return RD_KAFKA_RESP_ERR__STATE;
    if (step == TRANSACTION_BEGIN)
        return RD_KAFKA_RESP_ERR_NO_ERROR;

    producer->step =
        producer->step
            ?: enqueue((struct request){ .producer = producer, .step = step, .due = now + one_way() });
    deadline = MAX(deadline, now + MILLISECOND);
    while (!producer->step->is_answered && now < deadline)
        sleep_until(MIN(producer->step->due, deadline));
    if (!producer->step->is_answered)
        return RD_KAFKA_RESP_ERR__TIMED_OUT;
    rd_kafka_resp_err_t error = producer->step->error;
    drop(take(producer->step));
    producer->is_broken |= error != 0;
    producer->must_abort = producer->was_ended = false;
    return error;
}

bool latest_value(const struct kafka_config *kafka, const struct record *record, int64_t end,
                  const struct patience *patience, struct arena *arena, struct latest *latest,
                  struct error *err)
{
    (void)kafka, (void)record, (void)end;
    *latest = (struct latest){ .value = arena_copy(arena, last_marker) };
    usec_t read_at = MAX(now, broker.down_until) + 4 * one_way();
    while (now < read_at && patience_lasts(patience))
        sleep_until(MIN(read_at, now + PATIENCE_STEP_MS * MILLISECOND));
    return now >= read_at || error_set(err, FAULT_OUTAGE, "the markers could not be read");
}
