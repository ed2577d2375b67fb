/* Plays random schedules of faults against the holds and receipts, with a table and a Kafka that are only
 * arrays. */
#include "relay/holds.h"

#include <limits.h>

#include "relay/receipts.h"
#include "unit.h"

enum {
    ROWS = 300,
    ATTEMPTS = 3,
    MOST_ROUNDS = 20000,
};

static const char *const topics[] = { "early", "late" };
static const char *const keys[] = { "a", "b", "c", "d e", "", NULL };

struct row {
    unsigned topic;
    unsigned key;
    unsigned failures; /* before it goes through */
    unsigned tried;
    usec_t locked_until;
    usec_t unsettleable_until;
    unsigned copies;
    bool settled;
};

struct world {
    struct outbox_config config;
    struct holds *holds;
    struct receipts receipts;
    struct row rows[ROWS];
    usec_t now;
    usec_t late_topic_from;
    unsigned seed;
};

static unsigned roll(struct world *world, unsigned sides)
{
    return (unsigned)rand_r(&world->seed) % sides;
}

static void begin(struct world *world, unsigned seed)
{
    *world = (struct world){ .seed = seed, .config.retry = { ATTEMPTS, 10 * MILLISECOND, SECOND } };
    world->holds = holds_new(&world->config, seed);
}

static void end(struct world *world)
{
    holds_free(world->holds);
    receipts_clear(&world->receipts);
}

static struct row *row_of(struct world *world, const struct event *event)
{
    int number;
    memcpy(&number, event->ref.bytes, sizeof number);
    return &world->rows[number];
}

static bool among(struct slices names, struct slice name)
{
    array_foreach(each, names.items, names.count)
        if (slice_equal(*each, name))
            return true;
    return false;
}

static void claim_rows(struct world *world, const struct claim *claim, struct batch *batch, size_t limit)
{
    batch_reserve(batch, limit + 1);
    batch->count = 0;
    for (int number = 0; number < ROWS && batch->count < limit; number++) {
        const struct row *row = &world->rows[number];
        struct event *event = &batch->events[batch->count];
        memcpy(event->ref.bytes, &number, sizeof number);
        memcpy(event->identity.bytes, &number, sizeof number);
        event->record.topic = slice_of(topics[row->topic]);
        event->record.key = slice_of(keys[row->key]);
        const char *key =
            keys[row->key] ? arena_format(batch->arena, "%s %s", topics[row->topic], keys[row->key]) : NULL;
        bool by_name = among(claim->topics, event->record.topic) || among(claim->keys, slice_of(key));
        bool held = among(claim->rows, row_ref_bytes(&event->ref)) ||
                    (by_name && !among(claim->trial_rows, row_ref_bytes(&event->ref)));
        batch->count += !row->settled && !held;
    }
    batch->exhaustive = batch->count < limit;
}

static void arrive(struct world *world, struct event *event, enum outcome outcome)
{
    struct row *row = row_of(world, event);
    for (const struct row *earlier = world->rows; keys[row->key] && earlier < row; earlier++)
        if (earlier->key == row->key && earlier->topic == row->topic && !earlier->copies)
            ck_abort_msg("row %td overtook row %td", row - world->rows, earlier - world->rows);
    ck_assert_uint_eq(row->copies++, 0);
    event->outcome = outcome;
}

static void obstruct(struct world *world, struct event *event)
{
    const struct row *row = row_of(world, event);
    event->reason = "obstructed";
    if (row->topic == 1 && world->now < world->late_topic_from)
        event->outcome = OUTCOME_NO_TOPIC;
    else if (world->now < row->locked_until)
        event->outcome = OUTCOME_LOCKED;
}

/* Like the publisher, it sends nothing more of a key after a failure, and may run out of time. */
static void send_rows(struct world *world, struct batch *batch)
{
    size_t time_for = roll(world, 5) == 0 ? roll(world, 10) : SIZE_MAX;
    batch_foreach(event, batch) {
        struct row *row = row_of(world, event);
        if (!event_is_pending(event))
            continue;
        if ((size_t)(event - batch->events) >= time_for) {
            event->outcome = OUTCOME_SKIPPED;
        } else if (row->tried++ < row->failures) {
            event->outcome = OUTCOME_BAD;
            holds_screen(world->holds, batch);
        } else {
            arrive(world, event, OUTCOME_DELIVERED);
        }
    }
}

static void settle_rows(struct world *world, struct batch *batch)
{
    bool commits = roll(world, 8) != 0;
    batch_foreach(event, batch) {
        struct row *row = row_of(world, event);
        if (event->outcome == OUTCOME_BAD && event->attempts >= ATTEMPTS) {
            ck_assert_uint_ge(row->tried, ATTEMPTS);
            arrive(world, event, OUTCOME_DEAD);
        }
        if (!commits || !event_is_confirmed(event))
            continue;
        row->settled = world->now >= row->unsettleable_until;
        event->settling = row->settled ? SETTLING_DONE : SETTLING_REFUSED;
        event->settling_error = "refused";
    }
}

static void play_round(struct world *world, size_t limit)
{
    scoped_struct(batch) batch = batch_new();
    struct claim claim = holds_plan(world->holds, batch->arena, world->now);
    claim_rows(world, &claim, batch, limit);
    receipts_apply(&world->receipts, batch);
    batch_foreach(event, batch)
        if (event_is_pending(event))
            obstruct(world, event);
    holds_screen(world->holds, batch);
    send_rows(world, batch);
    settle_rows(world, batch);
    receipts_update(&world->receipts, batch);
    world->now += MILLISECOND;
    holds_judge(world->holds, batch, world->now);
    world->now += roll(world, 20) * MILLISECOND;
}

static size_t unsettled(const struct world *world)
{
    size_t count = 0;
    array_foreach(row, world->rows, ROWS)
        count += !row->settled;
    return count;
}

static void deal_rows(struct world *world)
{
    array_foreach(row, world->rows, ROWS)
        *row = (struct row){ .topic = roll(world, LENGTH(topics)), .key = roll(world, LENGTH(keys)) };
}

SEEDED_TEST(every_row_arrives_once_and_in_order_whatever_the_schedule, 60)
{
    struct world world;
    begin(&world, seed);
    deal_rows(&world);
    world.late_topic_from = roll(&world, 3) * SECOND;
    array_foreach(row, world.rows, ROWS) {
        row->failures = roll(&world, 12) ? 0 : roll(&world, 2) ? UINT_MAX : roll(&world, ATTEMPTS);
        row->locked_until = roll(&world, 20) ? 0 : roll(&world, 4000) * MILLISECOND;
        row->unsettleable_until = roll(&world, 20) ? 0 : roll(&world, 4000) * MILLISECOND;
    }

    for (int round = 0; round < MOST_ROUNDS && unsettled(&world) > 0; round++) {
        play_round(&world, 1 + roll(&world, 40));
        if (roll(&world, 200) == 0)
            holds_release_all(world.holds);
    }
    ck_assert_uint_eq(unsettled(&world), 0);
    ck_assert_uint_eq(receipts_count(&world.receipts), 0);
    end(&world);
}

SEEDED_TEST(a_row_that_never_goes_blocks_only_its_key, 30)
{
    struct world world;
    begin(&world, seed);
    deal_rows(&world);
    struct row *stuck = &world.rows[roll(&world, 20)];
    stuck->locked_until = NEVER;

    for (int round = 0; round < 500; round++)
        play_round(&world, 1 + roll(&world, 10));
    array_foreach(row, world.rows, ROWS) {
        bool behind = row > stuck && keys[row->key] && row->key == stuck->key && row->topic == stuck->topic;
        ck_assert_int_eq(row->settled, row != stuck && !behind);
    }
    struct status status;
    holds_report(world.holds, &status);
    ck_assert_uint_eq(status.held, 1);
    end(&world);
}

SEEDED_TEST(a_bad_row_is_tried_exactly_its_attempts_with_growing_waits, 30)
{
    struct world world;
    begin(&world, seed);
    world.config.retry.initial = SECOND;
    world.config.retry.max = MINUTE;
    world.rows[0].failures = UINT_MAX;

    usec_t tried_at[ATTEMPTS + 1] = { 0 };
    for (int round = 0; round < MOST_ROUNDS && !world.rows[0].copies; round++) {
        unsigned before = world.rows[0].tried;
        usec_t now = world.now;
        play_round(&world, 5);
        ck_assert_uint_le(world.rows[0].tried, ATTEMPTS);
        if (world.rows[0].tried > before)
            tried_at[world.rows[0].tried] = now;
    }
    ck_assert_uint_eq(world.rows[0].tried, ATTEMPTS);
    ck_assert_int_ge(tried_at[2] - tried_at[1], SECOND * 3 / 4);
    ck_assert_int_ge(tried_at[3] - tried_at[2], 2 * SECOND * 3 / 4);
    end(&world);
}
