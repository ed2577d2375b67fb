#include "inbox/places.h"

#include <inttypes.h>
#include <jansson.h>
#include <sys/param.h>

#include "kafka/offsets.h"
#include "kafka/requests.h"
#include "observe/log.h"

#define ANSWER_WITHIN (2 * SECOND)
#define LONGEST_TURN SECOND
#define RETRY_INTERVAL (5 * SECOND)

struct place {
    int64_t next; /* negative for the oldest record */
    struct witness witness;
};

#define OLDEST ((struct place){ -1, NO_WITNESS })

/* One call of places_start(). */
struct search {
    struct inbox *inbox;
    struct patience patience;
    struct reader *reader; /* of the last topic that needed one */
};

static const char place_sql[] = "SELECT reading, next_offset, witness_offset, witness_time, witness_hash "
                                "FROM outboxd.inbox_place($1, $2, $3::int)";
static const char start_sql[] = "SELECT outboxd.inbox_start($1, $2::json)";

static struct place place_after(struct share share)
{
    const struct fetched *last = NULL;
    const struct fetched *next = share.intake->first;
    for (size_t i = 0; i < share.count; i++, next = next->next)
        last = next;
    return (struct place){ next ? next->message->offset : share.intake->position,
                           last ? witness_of(last->message) : share.intake->witness };
}

const char *places_after(struct arena *arena, const struct share *shares, size_t count)
{
    json_auto_t *rows = must(json_array());
    array_foreach(share, shares, count) {
        const struct intake *intake = share->intake;
        struct place place = place_after(*share);
        json_array_append_new(
            rows, must(json_pack("{ss si ss sI sI sI sI}", "topic", intake->topic, "partition",
                                 intake->partition, "reading", intake->reading, "next_offset",
                                 (json_int_t)place.next, "witness_offset", (json_int_t)place.witness.offset,
                                 "witness_time", (json_int_t)place.witness.timestamp, "witness_hash",
                                 (json_int_t)place.witness.hash)));
    }
    char *text = must(json_dumps(rows, JSON_COMPACT));
    arena_adopt(arena, text, free);
    return text;
}

bool places_catch_up(struct inbox *inbox, struct error *err)
{
    const struct consumer *consumer = inbox->consumer;
    scoped_struct(arena) arena = arena_new();
    struct share *moved = arena_array(arena, struct share, consumer->intake_count);
    size_t count = 0;
    array_foreach(intake, consumer->intakes, consumer->intake_count)
        if (intake->has_started && intake_first_undone(intake) != state_of(inbox, intake)->stored_offset)
            moved[count++].intake = intake;
    size_t handled;
    if (count > 0 && !handler_call(inbox->handler, NULL, 0, places_after(arena, moved, count), &handled, err))
        return false;
    array_foreach(share, moved, count)
        state_of(inbox, share->intake)->stored_offset = intake_first_undone(share->intake);
    return true;
}

/* Also finds out soon, and before a reader waits for it, that a partition has no leader. */
static bool open_partition(struct search *search, const struct intake *intake, int64_t *oldest,
                           struct error *err)
{
    if (search->reader && strcmp(rd_kafka_topic_name(search->reader->topic), intake->topic) != 0)
        reader_free(take(search->reader));
    if (!search->reader && !(search->reader = reader_new(&search->inbox->config->kafka, intake->topic, err)))
        return false;
    scoped(rd_kafka_topic_partition_list_t) list = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_list_add(list, intake->topic, intake->partition);
    rd_kafka_resp_err_t code =
        request_offsets(search->reader->client, list, RD_KAFKA_OFFSET_BEGINNING, clock_now() + ANSWER_WITHIN);
    *oldest = list->elems->offset;
    return !code || error_set(err, FAULT_TOPIC, "%s", rd_kafka_err2str(code));
}

/* Someone else has set the group's offset: an operator, or another inbox of that group. */
static bool follow_group(struct search *search, const struct intake *intake, struct place *place,
                         struct error *err)
{
    int64_t oldest;
    *place = (struct place){ intake->committed, NO_WITNESS };
    return open_partition(search, intake, &oldest, err) &&
           (oldest >= place->next || witness_find(search->reader, intake->partition, place->next,
                                                  &search->patience, &place->witness, err));
}

static void start_over(const struct intake *intake, struct place *place)
{
    log_info("partition %d of %s is not the one that was read before; starting at its oldest record",
             intake->partition, intake->topic);
    *place = OLDEST;
}

/* Kafka deletes a group's offsets with their topic, but a commit that was under way can bring one back. */
static bool check_place(struct search *search, const struct intake *intake, struct place *place,
                        struct error *err)
{
    int64_t oldest;
    enum sameness sameness = PARTITION_UNCLEAR;
    if (place->witness.offset < 0)
        return true;
    if (!open_partition(search, intake, &oldest, err) ||
        (oldest <= place->witness.offset && !witness_judge(search->reader, intake->partition, place->witness,
                                                           &search->patience, &sameness, err)))
        return false;
    if (sameness == PARTITION_OTHER)
        start_over(intake, place);
    return true;
}

/*
 * The group has no offset: it has expired, or the group or the topic is new. In doubt it starts over, which
 * may repeat records and cannot skip any.
 */
static bool follow_witness(struct search *search, const struct intake *intake, struct place *place,
                           struct error *err)
{
    int64_t oldest;
    enum sameness sameness;
    if (place->witness.offset < 0) {
        *place = OLDEST;
        return true;
    }
    if (!open_partition(search, intake, &oldest, err))
        return false;
    if (oldest > place->witness.offset) {
        /* From a place that Kafka has deleted, the consumer goes to the oldest record with a warning. */
        *place = (struct place){ MIN(place->next, oldest), NO_WITNESS };
        return true;
    }
    if (!witness_judge(search->reader, intake->partition, place->witness, &search->patience, &sameness, err))
        return false;
    if (sameness == PARTITION_SAME) {
        log_info("the group has no offset in partition %d of %s; going on from %" PRId64
                 ", as the database has it",
                 intake->partition, intake->topic, place->next);
        search->inbox->task.status.repeated += (uint64_t)(place->next - oldest); /* passed over unread */
    } else {
        start_over(intake, place);
    }
    return true;
}

static bool find_place(struct search *search, const struct intake *intake, bool goes_on, struct place *place,
                       struct error *err)
{
    if (intake->refusal)
        return error_set(err, FAULT_TOPIC, "%s", rd_kafka_err2str(intake->refusal));
    if (goes_on)
        return check_place(search, intake, place, err);
    return (intake->committed >= 0 ? follow_group : follow_witness)(search, intake, place, err);
}

static bool start_one(struct search *search, struct intake *intake, struct error *err)
{
    struct inbox *inbox = search->inbox;
    struct pg *pg = inbox->handler->pg;
    struct param name = param_text(inbox->config->name);
    scoped_struct(arena) arena = arena_new();
    scoped(PGresult) stored = pg_query(
        pg, place_sql, PARAMS(name, param_text(intake->topic), param_int8(arena, intake->partition)), err);
    if (!stored)
        return false;
    struct place place = OLDEST;
    bool goes_on = false;
    if (PQntuples(stored) > 0) {
        place = (struct place){ result_int(stored, 0, 1),
                                { result_int(stored, 0, 2), result_int(stored, 0, 3),
                                  result_int(stored, 0, 4) } };
        goes_on = intake->committed >= 0 && strcmp(intake->reading, result_text(stored, 0, 0)) == 0;
    }

    struct error unasked;
    if (!find_place(search, intake, goes_on, &place, &unasked)) {
        error_wrap(&unasked, "finding the place in partition %d of %s", intake->partition, intake->topic);
        inbox_report_missing_topic(inbox, &unasked);
        state_of(inbox, intake)->due = clock_now() + RETRY_INTERVAL;
        return true;
    }

    intake->position = place.next;
    intake->witness = place.witness;
    if (!goes_on || place.next < 0) {
        snprintf(intake->reading, sizeof intake->reading, "outboxd %" PRId64 " %s", clock_wall(),
                 inbox->handler->owner);
        pg_begin(pg);
        pg_queue(pg, start_sql,
                 PARAMS(name, param_text(places_after(arena, &(struct share){ intake, 0 }, 1))));
        if (!pg_commit(pg, err))
            return false;
    }
    state_of(inbox, intake)->stored_offset = place.next;
    intake->has_started = true;
    return true;
}

static bool is_due(const struct inbox *inbox, const struct intake *intake)
{
    return !intake->has_started && state_of(inbox, intake)->due <= clock_now();
}

/* A group that nobody chose is shared only by accident: two services have given their inboxes one name. */
static bool check_owner(struct inbox *inbox, struct error *err)
{
    const struct inbox_config *config = inbox->config;
    if (!config->has_default_group)
        return true;
    scoped(rd_kafka_topic_partition_list_t) offsets = offsets_of_group(inbox->consumer, config->topics, err);
    inbox->has_foreign_group =
        offsets && !offsets_check_owner(offsets, config->group, inbox->handler->owner, err);
    return offsets && !inbox->has_foreign_group;
}

bool places_start(struct inbox *inbox, struct error *err)
{
    struct consumer *consumer = inbox->consumer;
    bool any = false;
    array_foreach(intake, consumer->intakes, consumer->intake_count)
        any |= is_due(inbox, intake);
    /* With no partition to start, it would never learn that the members that have them are strangers. */
    if (consumer->has_joined && consumer->intake_count == 0 && !inbox->check_owner_at)
        inbox->check_owner_at = clock_now() + RETRY_INTERVAL;
    if (!any && clock_now() >= (inbox->check_owner_at ?: NEVER)) {
        bool is_checked = check_owner(inbox, err);
        inbox->check_owner_at = is_checked ? 0 : clock_now() + RETRY_INTERVAL;
        return !inbox->has_foreign_group;
    }
    if (!any)
        return true;
    if (!check_owner(inbox, err) || !offsets_find(consumer, err))
        return false;
    /* A member that joined at the same moment has no offsets yet. */
    inbox->check_owner_at = clock_now() + RETRY_INTERVAL;

    struct search search = { .inbox = inbox, .patience = inbox_patience(inbox) };
    usec_t give_up = clock_now() + LONGEST_TURN;
    bool fine = true;
    array_foreach(intake, consumer->intakes, consumer->intake_count)
        if (fine && is_due(inbox, intake) && clock_now() < give_up)
            fine = start_one(&search, intake, err);
    reader_free(search.reader);
    consumer_start(consumer);
    return fine;
}
