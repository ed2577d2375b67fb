#include "kafka/flight.h"

#include <utlist.h>

#include "unit.h"

enum {
    EVENTS = 200,
    PARTITIONS = 3,
    KEYS = 9,
    TOPIC_LIMIT = 2000,
};

struct airport {
    struct topic topic;
    struct partition partitions[PARTITIONS];
    struct partition *routes[EVENTS];
    bool poisoned[EVENTS];
    struct batch *batch;
    unsigned round_trips;
};

static void fill(struct airport *airport, unsigned *seed, int keys)
{
    static const char bytes[] = "abcdefghijklmnopqrstuvwxyz";
    *airport = (struct airport){ .topic.name = "topic", .batch = batch_new() };
    for (int i = 0; i < PARTITIONS; i++)
        airport->partitions[i] = (struct partition){ .topic = &airport->topic, .id = i };
    batch_reserve(airport->batch, EVENTS);
    for (int i = 0; i < EVENTS; i++) {
        int key = rand_r(seed) % keys;
        airport->batch->events[i].record =
            (struct record){ .topic = slice_of("topic"),
                             .key = { bytes + key, 1 },
                             .payload = { bytes, rand_r(seed) % sizeof bytes } };
        airport->routes[i] = &airport->partitions[key % PARTITIONS];
    }
}

static rd_kafka_resp_err_t judge(const struct airport *airport, const struct flight *flight, size_t limit)
{
    array_foreach(event, flight->events, flight->count)
        if (airport->poisoned[*event - airport->batch->events])
            return RD_KAFKA_RESP_ERR_INVALID_RECORD;
    return flight->bytes > limit ? RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE : RD_KAFKA_RESP_ERR_NO_ERROR;
}

static void assert_nothing_overtaken(const struct airport *airport, const struct flight *flight)
{
    array_foreach(event, flight->events, flight->count)
        for (const struct event *earlier = airport->batch->events; earlier < *event; earlier++)
            if (record_shares_key(&earlier->record, &(*event)->record) &&
                earlier->outcome != OUTCOME_DELIVERED)
                ck_abort_msg("event %td overtook another", *event - airport->batch->events);
}

static void fly_all(struct airport *airport, size_t topic_limit)
{
    struct flight *flights;
    while ((flights = flights_plan(airport->batch, airport->routes,
                                   (struct flight_limits){ .records = 1000, .bytes = 1000000 }))) {
        struct flight *flight;
        struct flight *next;
        airport->round_trips++;
        LL_FOREACH_SAFE(flights, flight, next) {
            flight->error = judge(airport, flight, topic_limit);
            flight_land(flight, airport->batch, airport->routes);
            if (!flight->error)
                assert_nothing_overtaken(airport, flight);
            flight_free(flight);
        }
    }
}

SEEDED_TEST(only_a_record_that_fails_alone_is_blamed_and_only_its_key_waits, 100)
{
    unsigned state = seed;
    struct airport airport;
    fill(&airport, &state, KEYS);
    for (int i = 0; i < seed % 6; i++)
        airport.poisoned[rand_r(&state) % EVENTS] = true;
    fly_all(&airport, seed % 2 ? TOPIC_LIMIT : SIZE_MAX);

    bool blocked[KEYS] = { false };
    for (int i = 0; i < EVENTS; i++) {
        const struct event *event = &airport.batch->events[i];
        bool *key = &blocked[event->record.key.data[0] - 'a'];
        ck_assert_int_eq(event->outcome, *key                  ? OUTCOME_SKIPPED
                                         : airport.poisoned[i] ? OUTCOME_BAD
                                                               : OUTCOME_DELIVERED);
        *key |= airport.poisoned[i];
    }
    batch_free(airport.batch);
}

TEST(a_hot_key_goes_in_one_round_trip)
{
    unsigned state = 0;
    struct airport airport;
    fill(&airport, &state, 1);
    fly_all(&airport, SIZE_MAX);
    ck_assert_uint_eq(batch_count(airport.batch, OUTCOME_DELIVERED), EVENTS);
    ck_assert_uint_eq(airport.round_trips, 1);
    batch_free(airport.batch);
}

TEST(an_unknown_error_blames_no_row)
{
    unsigned state = 0;
    struct airport airport;
    fill(&airport, &state, 1);
    struct flight *flight =
        flights_plan(airport.batch, airport.routes, (struct flight_limits){ .records = 1, .bytes = 1000 });
    flight->error = RD_KAFKA_RESP_ERR_UNKNOWN;
    flight_land(flight, airport.batch, airport.routes);
    flight_free(flight);
    ck_assert_int_eq(airport.batch->events[0].outcome, OUTCOME_NO_PARTITION);
    ck_assert_uint_eq(batch_count(airport.batch, OUTCOME_SKIPPED), EVENTS - 1);
    batch_free(airport.batch);
}
