#include "kafka/flight.h"

#include <sys/param.h>
#include <utlist.h>

#include "kafka/errors.h"

enum {
    SMALLEST_WAVE = 16 << 10,
    LARGEST_WAVE = 1 << 30,
    WAVE_GROWTH = 4,
    /* Each refusal costs exactly_once its transaction, so suspects are split finer than in halves. */
    SUSPECT_GROUPS = 16,
};

void pace_adapt(struct pace *pace, size_t bytes, usec_t took, usec_t aim)
{
    size_t carried = (size_t)((double)bytes * (double)aim / (double)MAX(took, 1));
    if (took > aim)
        pace->wave_bytes = MAX(MIN(pace->wave_bytes, carried), SMALLEST_WAVE);
    else
        pace->wave_bytes = MAX(pace->wave_bytes, MIN(MIN(carried, bytes * WAVE_GROWTH), LARGEST_WAVE));
}

static bool add_record(struct flight *flight, struct outgoing *outgoing, size_t size, size_t max_bytes)
{
    size_t max_records = MIN(flight->max_records, outgoing->max_flight_records ?: SIZE_MAX);
    if (flight->count > 0 && (flight->count >= max_records || flight->bytes + size > max_bytes)) {
        flight->max_records = flight->count;
        return false;
    }
    *array_push(flight->records, flight->count) = outgoing;
    flight->bytes += size;
    flight->max_records = max_records;
    return true;
}

/* The first flight has the oldest record, and always goes. */
static struct flight *keep_unproven_apart(struct flight *flights, size_t proven_bytes)
{
    if (!flights)
        return NULL;
    size_t first_bytes = flights->bytes;
    struct flight *flight;
    struct flight *next;
    LL_FOREACH_SAFE(flights->next, flight, next)
        if (MAX(flight->bytes, first_bytes) > proven_bytes) {
            DL_DELETE(flights, flight);
            flight_free(flight);
        }
    return flights;
}

struct flight *flights_plan(struct wave wave, struct partition **partitions, struct flight_limits limits,
                            struct pace pace)
{
    struct flight *flights = NULL;
    size_t total = 0;
    size_t max_bytes = MIN(limits.bytes, pace.max_flight_bytes ?: SIZE_MAX);
    wave_foreach(outgoing, wave) {
        struct partition *route = partitions[outgoing - wave.items];
        if (!route || (pace.one_topic && flights && flights->route->topic != route->topic))
            continue;
        size_t size = record_size(outgoing->record);
        if (total > 0 && total + size > pace.wave_bytes)
            break;
        if (!route->flight) {
            route->flight = allocate(struct flight, 1);
            *route->flight = (struct flight){ .route = route,
                                              .topic = route->topic->name,
                                              .partition = route->id,
                                              .max_records = limits.records };
            DL_APPEND(flights, route->flight);
        }
        if (add_record(route->flight, outgoing, size,
                       MIN(max_bytes, route->topic->max_flight_bytes ?: SIZE_MAX)))
            total += size;
    }
    return keep_unproven_apart(flights, pace.proven_bytes);
}

struct delivery_report flight_report(const struct flight *flight, struct arena *arena)
{
    struct delivery_report report = { .partition = flight->partition,
                                      .offset = -1,
                                      .ticket = flight->ticket };
    enum fault fault = kafka_fault_of(flight->error);
    const char *cause = rd_kafka_err2str(flight->error);
    if (flight->unreported) {
        report.status = REPORT_IN_FLIGHT;
        report.reason = arena_format(arena, "partition %d of topic \"%s\" has not confirmed it yet",
                                     flight->partition, flight->topic);
    } else if (!flight->error) {
        report.status = REPORT_DELIVERED;
    } else if (kafka_is_collateral(flight->error)) {
        report.status = REPORT_NOT_SENT;
    } else if (fault == FAULT_ROW && flight->count > 1) {
        /* Every record of a refused batch gets the same error, and perhaps none is to blame. */
        report.status = REPORT_SUSPECT;
        report.max_flight_records =
            kafka_is_too_large(flight->error) ? flight->count - 1 : howmany(flight->count, SUSPECT_GROUPS);
    } else if (fault == FAULT_ROW) {
        report.status = REPORT_REFUSED;
        report.reason = arena_format(arena, "Kafka refused the record: %s", cause);
        report.too_large = kafka_is_too_large(flight->error);
    } else {
        report.status = fault == FAULT_TOPIC ? REPORT_NO_TOPIC : REPORT_NO_PARTITION;
        report.reason =
            arena_format(arena, "partition %d of topic \"%s\": %s", flight->partition, flight->topic, cause);
    }
    return report;
}

void flight_free(struct flight *flight)
{
    flight->route->flight = NULL;
    free((void *)flight->records);
    free(flight);
}
