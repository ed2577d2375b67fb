#include "kafka/flight.h"

#include <sys/param.h>
#include <utlist.h>

#include "kafka/errors.h"

static void board(struct flight *flight, struct event *event, size_t byte_limit)
{
    size_t size = record_size(&event->record);
    size_t seats = MIN(flight->seats, event->company ?: SIZE_MAX);
    if (flight->count > 0 && (flight->count >= seats || flight->bytes + size > byte_limit)) {
        flight->seats = flight->count;
        return;
    }
    *array_push(flight->events, flight->count) = event;
    flight->bytes += size;
    flight->seats = seats;
}

struct flight *flights_plan(struct batch *batch, struct partition **partitions, struct flight_limits limits)
{
    struct flight *flights = NULL;
    batch_foreach(event, batch) {
        if (event->outcome != OUTCOME_PENDING)
            continue;
        struct partition *partition = partitions[event - batch->events];
        if (limits.one_topic && flights && flights->partition->topic != partition->topic)
            continue;
        if (!partition->flight) {
            partition->flight = allocate(struct flight, 1);
            *partition->flight = (struct flight){ .partition = partition, .seats = limits.records };
            LL_PREPEND(flights, partition->flight);
        }
        board(partition->flight, event, MIN(limits.bytes, partition->topic->batch_limit ?: SIZE_MAX));
    }
    return flights;
}

static void conclude(struct flight *flight, enum outcome outcome, const char *reason)
{
    array_foreach(event, flight->events, flight->count) {
        (*event)->outcome = outcome;
        (*event)->reason = reason;
        (*event)->ticket = flight->ticket;
    }
}

static void skip_partition(const struct flight *flight, struct batch *batch, struct partition **partitions)
{
    batch_foreach(event, batch)
        if (event->outcome == OUTCOME_PENDING && partitions[event - batch->events] == flight->partition)
            event->outcome = OUTCOME_SKIPPED;
}

static void skip_key(const struct event *failed, struct batch *batch)
{
    batch_foreach(event, batch)
        if (event->outcome == OUTCOME_PENDING && record_shares_key(&failed->record, &event->record))
            event->outcome = OUTCOME_SKIPPED;
}

/* Every record of a refused batch gets the same error, and perhaps none is to blame: halve until one fails
 * alone. */
static void suspect(struct flight *flight)
{
    array_foreach(event, flight->events, flight->count)
        (*event)->company = (flight->count + 1) / 2;
    if (kafka_is_too_large(flight->error))
        flight->partition->topic->batch_limit = flight->bytes / 2;
}

void flight_land(struct flight *flight, struct batch *batch, struct partition **partitions)
{
    struct topic *topic = flight->partition->topic;
    if (!flight->error) {
        conclude(flight, OUTCOME_DELIVERED, NULL);
        for (size_t i = 0; i < flight->count; i++)
            flight->events[i]->offset = flight->last_offset - (int64_t)(flight->count - 1 - i);
        topic->keyless_turn += !flight->events[0]->record.key.data;
        return;
    }

    enum fault fault = kafka_fault_of(flight->error);
    const char *cause = rd_kafka_err2str(flight->error);
    if (kafka_is_collateral(flight->error)) {
        skip_partition(flight, batch, partitions);
    } else if (fault == FAULT_ROW && flight->count > 1) {
        suspect(flight);
    } else if (fault == FAULT_ROW) {
        conclude(flight, OUTCOME_BAD, arena_format(batch->arena, "Kafka refused the record: %s", cause));
        flight->events[0]->too_large = kafka_is_too_large(flight->error);
        skip_key(flight->events[0], batch);
    } else {
        conclude(flight, fault == FAULT_TOPIC ? OUTCOME_NO_TOPIC : OUTCOME_NO_PARTITION,
                 arena_format(batch->arena, "partition %d of topic \"%s\": %s", flight->partition->id,
                              topic->name, cause));
        skip_partition(flight, batch, partitions);
        topic->stale_at = 0;
    }
}

void flight_outlive(struct flight *flight, struct batch *batch, struct partition **partitions)
{
    conclude(flight, OUTCOME_IN_FLIGHT,
             arena_format(batch->arena, "partition %d of topic \"%s\" has not confirmed it yet",
                          flight->partition->id, flight->partition->topic->name));
    skip_partition(flight, batch, partitions);
    flight->partition->topic->stale_at = 0;
    free((void *)take(flight->events));
}

void flight_free(struct flight *flight)
{
    flight->partition->flight = NULL;
    free((void *)flight->events);
    free(flight);
}
