#include "kafka/publisher.h"

#include <assert.h>
#include <sys/param.h>
#include <utlist.h>

#include "kafka/errors.h"
#include "kafka/flight.h"
#include "observe/log.h"

#define FIRST_REQUEST_TIMEOUT (15 * SECOND)
#define LONGEST_REQUEST_TIMEOUT (5 * MINUTE)
#define POLL_STEP (50 * MILLISECOND)
#define LOOK_INTERVAL SECOND
#define NEW_TOPIC_SPREADS_WITHIN SECOND

enum {
    /* librdkafka never frees what it knows of a topic, about 10 KB. */
    MAX_TOPICS_PER_PRODUCER = 2000,
    /* Fewer may be a broker's restart. */
    HANG_UPS_THAT_REFUSE = 3,
};

struct late_report {
    struct late_report *next;
    struct arena *arena;
    struct delivery_report report;
};

struct publisher {
    const struct kafka_config *kafka;
    struct producer_options options;
    struct routes routes; /* with the producer, or NULL */
    struct flight_limits limits;
    struct pace pace;
    usec_t throttled_until;
    usec_t next_throttle_line;

    struct flight *flights; /* that have no report yet */
    usec_t next_look;       /* at their topics */
    uint64_t last_ticket;
    struct late_report *late;

    enum transaction_state transaction;
    usec_t overdue_at;
    bool is_ending;
    unsigned closed_before_ending; /* connections */
};

struct publisher *publisher_new(const struct kafka_config *kafka, const char *transactional_id,
                                usec_t claim_timeout)
{
    struct publisher *publisher = allocate(struct publisher, 1);
    *publisher = (struct publisher){
        .kafka = kafka,
        .options = { transactional_id ? must(strdup(transactional_id)) : NULL, claim_timeout,
                     FIRST_REQUEST_TIMEOUT },
        .pace = FIRST_PACE,
    };
    return publisher;
}

static void report_to_wave(const struct flight *flight, struct arena *arena)
{
    struct delivery_report report = flight_report(flight, arena);
    for (size_t i = 0; i < flight->count; i++) {
        flight->records[i]->report = report;
        if (report.status == REPORT_DELIVERED)
            flight->records[i]->report.offset = flight->last_offset - (int64_t)(flight->count - 1 - i);
    }
}

/* `arena` is that of the wave in hand, if there is one. */
static void land(struct publisher *publisher, struct flight *flight, struct arena *arena)
{
    routes_note(&publisher->routes, flight);
    if (!flight->error)
        publisher->pace.proven_bytes = MAX(publisher->pace.proven_bytes, flight->bytes);
    else if (publisher->transaction == TRANSACTION_OPEN)
        publisher->transaction = TRANSACTION_FAILED;

    if (flight->records) {
        report_to_wave(flight, arena);
    } else {
        arena = arena_new();
        struct late_report *late = arena_array(arena, struct late_report, 1);
        *late = (struct late_report){ .arena = arena, .report = flight_report(flight, arena) };
        LL_PREPEND(publisher->late, late);
    }
    DL_DELETE(publisher->flights, flight);
    flight_free(flight);
}

static void drop_producer(struct publisher *publisher, struct arena *arena, bool is_last)
{
    producer_free(publisher->routes.producer, is_last);
    while (publisher->flights) {
        struct flight *flight = publisher->flights;
        if (flight->unreported)
            flight->error = RD_KAFKA_RESP_ERR__PURGE_INFLIGHT;
        flight->unreported = 0;
        land(publisher, flight, arena);
    }
    routes_clear(&publisher->routes);
    publisher->transaction = TRANSACTION_UNFENCED;
}

void publisher_restart(struct publisher *publisher)
{
    drop_producer(publisher, NULL, false);
}

void publisher_free(struct publisher *publisher)
{
    if (!publisher)
        return;
    drop_producer(publisher, NULL, true);
    struct late_report *late;
    struct late_report *next;
    LL_FOREACH_SAFE(publisher->late, late, next)
        arena_free(late->arena);
    free((char *)publisher->options.transactional_id);
    free(publisher);
}

bool publisher_ready(struct publisher *publisher, usec_t deadline, struct error *err)
{
    struct routes *routes = &publisher->routes;
    bool is_bloated = !publisher->flights && HASH_COUNT(routes->topics) > MAX_TOPICS_PER_PRODUCER;
    if (routes->producer && (producer_is_broken(routes->producer) || routes->any_is_replaced || is_bloated))
        publisher_restart(publisher);
    routes->producer =
        routes->producer ?: producer_new(publisher->kafka, publisher->options, &publisher->limits, err);
    return routes->producer && producer_answers(routes->producer, deadline, err);
}

static usec_t aim_of(const struct publisher *publisher)
{
    return publisher->options.longest_transaction / 4;
}

/* A transaction that is slow for a known reason, which no smaller wave would remove, gets its full time. */
static void expect_delay(struct publisher *publisher)
{
    publisher->overdue_at = MAX(publisher->overdue_at, clock_now() + publisher->options.request_timeout);
}

static void note_throttle(struct publisher *publisher, usec_t pause)
{
    usec_t now = clock_now();
    publisher->throttled_until = MAX(publisher->throttled_until, now + pause);
    expect_delay(publisher);
    if (now >= publisher->next_throttle_line) {
        publisher->next_throttle_line = now + MINUTE;
        log_line(LEVEL_WARN, "see kafka-configs.sh --describe --entity-type users, or clients",
                 "Kafka is throttling this producer, for %.1f s, because of a quota", (double)pause / SECOND);
    }
}

static struct flight *largest_flight(const struct publisher *publisher)
{
    struct flight *largest = publisher->flights;
    struct flight *flight;
    LL_FOREACH(publisher->flights, flight)
        largest = flight->bytes > largest->bytes ? flight : largest;
    return largest;
}

/* Some brokers refuse a request that is too large by hanging up, and librdkafka would send it for ever. */
static void blame_size(struct publisher *publisher)
{
    struct flight *flight = largest_flight(publisher);
    if (flight->bytes <= publisher->pace.proven_bytes) {
        publisher->pace.proven_bytes = 0;
        return;
    }
    log_warn("a broker keeps hanging up on a request of %zu bytes, which must be more than it takes",
             flight->bytes);
    flight->unreported = 0;
    flight->error = RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE;
    if (flight->count > 1)
        publisher->pace.max_flight_bytes = flight->bytes / 2;
}

static bool any_topic_is_replaced(struct publisher *publisher)
{
    usec_t now = clock_now();
    if (now < publisher->next_look)
        return false;
    publisher->next_look = now + LOOK_INTERVAL;
    struct flight *flight;
    LL_FOREACH(publisher->flights, flight) {
        struct topic *topic = flight->route->topic;
        if (routes_look_up(&publisher->routes, topic, now + 2 * POLL_STEP) && topic->is_replaced)
            return true;
    }
    return false;
}

/* librdkafka never gives up on a flight, so this tells when one can never land. */
static bool is_hopeless(struct publisher *publisher, struct socket_closings closings)
{
    if (closings.hang_ups >= HANG_UPS_THAT_REFUSE) {
        blame_size(publisher);
        return true;
    }
    usec_t *timeout = &publisher->options.request_timeout;
    if (closings.cut_short > 0 && *timeout < LONGEST_REQUEST_TIMEOUT) {
        *timeout = MIN(*timeout * 2, LONGEST_REQUEST_TIMEOUT);
        return true;
    }
    return any_topic_is_replaced(publisher);
}

/* When a topic may not join the transaction, librdkafka drops all that is queued, and says why if asked. */
static void explain_drop(struct publisher *publisher, struct flight *flight, bool is_only_topic)
{
    struct error unimportant;
    if (!kafka_is_collateral(flight->error) || publisher->transaction == TRANSACTION_UNFENCED)
        return;
    rd_kafka_resp_err_t cause =
        producer_transact(publisher->routes.producer, TRANSACTION_BEGIN, 0, &unimportant);
    if (kafka_fault_of(cause) != FAULT_TOPIC)
        return;
    publisher->pace.one_topic = !is_only_topic;
    flight->error = is_only_topic ? cause : flight->error;
}

/* The wave in hand. */
struct sending {
    struct arena *arena;
    size_t flights;
    bool has_one_topic;
    usec_t throttle;
};

static void take_reports(struct publisher *publisher, struct sending *sending, usec_t deadline)
{
    struct producer_news news =
        producer_poll(publisher->routes.producer, MIN(deadline, clock_now() + POLL_STEP));
    if (news.throttle)
        note_throttle(publisher, news.throttle);
    sending->throttle = MAX(sending->throttle, news.throttle);

    struct flight *flight;
    struct flight *next;
    LL_FOREACH_SAFE(publisher->flights, flight, next)
        if (!flight->unreported) {
            sending->flights -= flight->records != NULL;
            explain_drop(publisher, flight, sending->has_one_topic && flight->records);
            land(publisher, flight, sending->arena);
        }
    if (publisher->flights && is_hopeless(publisher, news.closings)) {
        drop_producer(publisher, sending->arena, false);
        sending->flights = 0;
    }
}

bool publisher_takes_records(const struct publisher *publisher)
{
    return publisher->routes.producer && publisher->transaction != TRANSACTION_FAILED;
}

static bool begin_wave(const struct publisher *publisher, struct wave wave)
{
    wave_foreach(outgoing, wave)
        outgoing->report = (struct delivery_report){ .status = REPORT_NOT_SENT };
    return publisher_takes_records(publisher);
}

void publisher_route(struct publisher *publisher, struct wave wave, usec_t deadline)
{
    scoped_struct(arena) scratch = arena_new();
    if (begin_wave(publisher, wave))
        routes_assign(&publisher->routes, wave, scratch, deadline);
}

static void leave_in_flight(struct publisher *publisher, struct arena *arena)
{
    struct flight *flight;
    LL_FOREACH(publisher->flights, flight) {
        if (!flight->records)
            continue;
        report_to_wave(flight, arena);
        free((void *)take(flight->records));
        flight->route->topic->stale_at = 0;
        if (flight->count == 1 && flight->bytes > publisher->pace.wave_bytes)
            expect_delay(publisher);
        producer_doubt(publisher->routes.producer);
    }
}

void publisher_send(struct publisher *publisher, struct wave wave, usec_t deadline)
{
    if (!begin_wave(publisher, wave))
        return;
    scoped_struct(arena) scratch = arena_new();
    struct flight *flights = flights_plan(wave, routes_assign(&publisher->routes, wave, scratch, deadline),
                                          publisher->limits, publisher->pace);
    struct sending sending = { wave.arena, .has_one_topic = true };
    size_t bytes = 0;
    struct flight *flight;
    LL_FOREACH(flights, flight) {
        flight->ticket = ++publisher->last_ticket;
        sending.flights++;
        sending.has_one_topic &= flight->topic == flights->topic;
        bytes += flight->bytes;
    }
    if (!flights)
        return;

    usec_t start = clock_now();
    if (!publisher->flights) {
        producer_watch_connections(publisher->routes.producer);
        publisher->next_look = start + LOOK_INTERVAL;
    }
    producer_send(publisher->routes.producer, flights);
    DL_CONCAT(publisher->flights, flights);
    do
        take_reports(publisher, &sending, deadline);
    while (sending.flights > 0 && clock_now() < deadline);

    usec_t took = clock_now() - start + sending.throttle;
    usec_t aim = aim_of(publisher);
    pace_adapt(&publisher->pace, bytes, sending.flights > 0 ? MAX(took, 4 * aim) : took, aim);
    leave_in_flight(publisher, wave.arena);
}

static bool is_left_over(const struct delivery_report *report)
{
    return report->status == REPORT_NOT_SENT || report->status == REPORT_SUSPECT;
}

void publisher_send_all(struct publisher *publisher, struct wave wave, usec_t deadline)
{
    struct wave rest = { wave.arena, arena_array(wave.arena, struct outgoing, wave.count), 0 };
    struct error unimportant;
    begin_wave(publisher, wave);
    for (unsigned idle = 0; idle < 2 && clock_now() < deadline; idle++) {
        rest.count = 0;
        wave_foreach(outgoing, wave)
            if (is_left_over(&outgoing->report))
                rest.items[rest.count++] = *outgoing;
        if (rest.count == 0 || !publisher_ready(publisher, deadline, &unimportant))
            return;
        publisher_send(publisher, rest, deadline);

        const struct outgoing *sent = rest.items;
        wave_foreach(outgoing, wave)
            if (is_left_over(&outgoing->report)) {
                outgoing->report = sent++->report;
                outgoing->max_flight_records =
                    outgoing->report.max_flight_records ?: outgoing->max_flight_records;
                idle = outgoing->report.status == REPORT_NOT_SENT ? idle : 0;
            }
    }
}

bool publisher_late_report(struct publisher *publisher, struct arena *arena, struct delivery_report *report,
                           usec_t deadline)
{
    struct sending none = { 0 };
    for (bool is_first = true; !publisher->late && publisher->flights && (is_first || clock_now() < deadline);
         is_first = false)
        take_reports(publisher, &none, deadline);
    struct late_report *late = publisher->late;
    if (!late)
        return false;
    *report = late->report;
    report->reason = arena_copy(arena, slice_of(report->reason)).data;
    publisher->late = late->next;
    arena_free(late->arena);
    return true;
}

bool publisher_is_busy(const struct publisher *publisher)
{
    return publisher->flights || publisher->late;
}

usec_t publisher_throttled_until(const struct publisher *publisher)
{
    return publisher->throttled_until;
}

bool publisher_provide_topic(struct publisher *publisher, struct own_topic own, enum retention *retention,
                             usec_t deadline, struct error *err)
{
    if (!publisher->routes.producer)
        return error_set(err, FAULT_OUTAGE, "the Kafka producer is being replaced");
    struct topic *topic = routes_topic(&publisher->routes, slice_of(own.name));
    /* What has not been used lately may have been deleted, and a look-up could then create it. */
    bool is_there = topic->is_provided && !retention && clock_now() - topic->used_at < LOOK_INTERVAL;
    enum retention found = RETENTION_UNKNOWN;
    if (!is_there && !producer_provide_topic(publisher->routes.producer, own, &found, deadline, err))
        return false;
    if (retention)
        *retention = found;

    scoped_struct(arena) arena = arena_new();
    struct outgoing probe = { .record = &(struct record){ slice_of(own.name), .partition = ANY_PARTITION } };
    usec_t spread_by = MIN(deadline, clock_now() + NEW_TOPIC_SPREADS_WITHIN);
    while (!*routes_assign(&publisher->routes, (struct wave){ arena, &probe, 1 }, arena, deadline)) {
        if (clock_now() >= spread_by || topic->is_provided || topic->is_replaced)
            return error_set(err, FAULT_TOPIC, "%s", probe.report.reason ?: "Kafka did not answer in time");
        stop_wait(NULL, -1, 0, clock_now() + POLL_STEP);
    }
    topic->is_provided = true;
    return true;
}

enum transaction_state publisher_transaction(const struct publisher *publisher)
{
    return publisher->transaction;
}

static bool give_up(struct publisher *publisher, const char *doing, struct error *err)
{
    if (publisher->routes.producer)
        producer_is_broken(publisher->routes.producer);
    publisher_restart(publisher);
    return error_wrap(err, "%s a Kafka transaction", doing);
}

/* Even an abort is a record in each of the transaction's partitions, and the id is busy until all have it. */
static bool hint_at_stuck_transaction(struct error *err)
{
    return error_hint(err, "nothing is sent until the last transaction has ended, which needs each of its "
                           "partitions; see kafka-topics.sh --describe --under-min-isr-partitions");
}

bool publisher_fence(struct publisher *publisher, const struct patience *patience, struct error *err)
{
    rd_kafka_resp_err_t code;
    do
        code = producer_transact(publisher->routes.producer, TRANSACTION_FENCE,
                                 clock_now() + PATIENCE_STEP_MS * MILLISECOND, err);
    while (code == RD_KAFKA_RESP_ERR__TIMED_OUT && patience_lasts(patience));
    publisher->transaction = TRANSACTION_NONE;
    if (code == RD_KAFKA_RESP_ERR__TIMED_OUT)
        hint_at_stuck_transaction(err);
    return !code || give_up(publisher, "preparing for", err);
}

bool publisher_begin(struct publisher *publisher, struct error *err)
{
    assert(publisher->transaction == TRANSACTION_NONE);
    publisher->transaction = TRANSACTION_OPEN;
    publisher->is_ending = false;
    publisher->overdue_at = clock_now() + publisher->options.longest_transaction;
    return !producer_transact(publisher->routes.producer, TRANSACTION_BEGIN, 0, err) ||
           give_up(publisher, "beginning", err);
}

bool publisher_check_age(struct publisher *publisher, struct error *err)
{
    if (clock_now() < publisher->overdue_at)
        return true;
    const struct flight *flight = publisher->flights;
    bool is_throttled = clock_now() < publisher->throttled_until + publisher->options.request_timeout &&
                        publisher->throttled_until > 0;
    if (flight)
        error_set(err, FAULT_OUTAGE, "partition %d of topic \"%s\" did not confirm its records in time%s",
                  flight->partition, flight->topic,
                  is_throttled ? ", as a quota throttles the producer" : "");
    else
        error_set(err, FAULT_OUTAGE, "its coordinator did not answer in time");
    /* A large flight may only have met a narrow link, and the next will be smaller. */
    if (!is_throttled && (!flight || largest_flight(publisher)->bytes <= publisher->pace.wave_bytes))
        hint_at_stuck_transaction(err);
    return give_up(publisher, flight ? "writing" : "ending", err);
}

bool publisher_end(struct publisher *publisher, usec_t deadline, enum ending *ending, struct error *err)
{
    assert(!publisher->flights && publisher->transaction >= TRANSACTION_OPEN);
    struct producer *producer = publisher->routes.producer;
    if (!publisher->is_ending) {
        publisher->is_ending = true;
        publisher->closed_before_ending = producer_poll(producer, 0).closings.answered;
        publisher->overdue_at = MAX(publisher->overdue_at, clock_now() + 2 * aim_of(publisher));
    }
    bool commits = publisher->transaction == TRANSACTION_OPEN;
    rd_kafka_resp_err_t code =
        producer_transact(producer, commits ? TRANSACTION_COMMIT : TRANSACTION_ABORT, deadline, err);
    *ending = code ? ENDING_UNDER_WAY : commits ? ENDING_COMMITTED : ENDING_ABORTED;
    if (code)
        return code == RD_KAFKA_RESP_ERR__TIMED_OUT ||
               give_up(publisher, commits ? "committing" : "aborting", err);

    publisher->transaction = TRANSACTION_NONE;
    publisher->pace.one_topic &= !commits;
    /*
     * The library may have sent EndTxn twice, and the first copy can still arrive. It names no transaction,
     * so it would end the next one halfway. Under a new epoch it is refused.
     */
    if (producer_poll(producer, 0).closings.answered != publisher->closed_before_ending)
        publisher_restart(publisher);
    return true;
}
