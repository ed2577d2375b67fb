#include "kafka/flight.h"

#include <utlist.h>

#include "unit.h"

enum {
    RECORDS = 200,
};

static const struct flight_limits limits = { .records = 1000, .bytes = 1000000 };
static const struct record small = { .payload = { "", 100 } };

static struct topic topic = { .name = "topic" };
static struct partition partitions[2] = { { &topic, .id = 0 }, { &topic, .id = 1 } };
static struct outgoing items[RECORDS];
static struct partition *routes[RECORDS];

/* The records take turns among so many partitions. */
static struct wave wave_over(size_t count)
{
    for (size_t i = 0; i < RECORDS; i++) {
        items[i] = (struct outgoing){ .record = &small };
        routes[i] = &partitions[i % count];
    }
    return (struct wave){ NULL, items, RECORDS };
}

static void free_all(struct flight *flights)
{
    struct flight *flight;
    struct flight *next;
    LL_FOREACH_SAFE(flights, flight, next)
        flight_free(flight);
}

TEST(a_hot_key_goes_in_one_flight)
{
    struct flight *flights = flights_plan(wave_over(1), routes, limits, FIRST_PACE);
    ck_assert(flights->count == RECORDS && !flights->next);
    free_all(flights);
}

TEST(no_record_passes_one_that_did_not_fit)
{
    struct wave wave = wave_over(1);
    items[3].record = &(struct record){ .payload = { "", limits.bytes } };
    struct pace pace = { .wave_bytes = SIZE_MAX };
    struct flight *flights = flights_plan(wave, routes, limits, pace);
    ck_assert_uint_eq(flights->count, 3);
    free_all(flights);
}

TEST(a_flight_of_a_size_that_no_broker_has_taken_goes_alone)
{
    struct flight *flights = flights_plan(wave_over(2), routes, limits,
                                          (struct pace){ .wave_bytes = SIZE_MAX, .proven_bytes = 1000 });
    ck_assert(flights->partition == 0 && !flights->next && !partitions[1].flight);
    free_all(flights);
}

TEST(only_a_record_that_fails_alone_for_a_known_cause_is_blamed)
{
    scoped_struct(arena) arena = arena_new();
    struct flight flight = { .topic = "topic", .count = 2, .error = RD_KAFKA_RESP_ERR_INVALID_RECORD };
    ck_assert_int_eq(flight_report(&flight, arena).status, REPORT_SUSPECT);
    flight.count = 1;
    ck_assert_int_eq(flight_report(&flight, arena).status, REPORT_REFUSED);
    flight.error = RD_KAFKA_RESP_ERR_UNKNOWN;
    ck_assert_int_eq(flight_report(&flight, arena).status, REPORT_NO_PARTITION);
}
