#include "poll/floor.h"

#include <sys/param.h>
#include <xxhash.h>

#include "config/sql.h"
#include "observe/log.h"
#include "poll/probe.h"

#define SLOW_CLAIM MILLISECOND
#define LOOK_INTERVAL (250 * MILLISECOND)
#define UPKEEP_INTERVAL (30 * MILLISECOND)
/* Twice this, and the time of a sweep, is the longest that a row which is made pending again waits. */
#define SWEEP_PERIOD (4 * SECOND)

enum {
    SWEEP_STEP_BLOCKS = 400,
    FIRST_SWEEP_STEP = 8192,
    MUCH_SLOWER = 4,
    MARGIN_ROWS = 500,
    FEWEST_RECENT_IDS = 8,
};

/* Ids come in order only from a sequence that caches none and never wraps. */
static const char sequence_sql[] =
    "SELECT seqincrement FROM pg_sequence WHERE seqrelid = pg_get_serial_sequence($1, $2)::regclass "
    "AND seqcache = 1 AND seqincrement > 0 AND NOT seqcycle";

/* A prepared transaction has no process, and a new name. A sequence that is restarted gets a new file. */
#define WRITERS_SQL                                                                                      \
    "SELECT coalesce(array_agg(virtualtransaction), '{}')::text, "                                       \
    "       bool_or(pid IS NULL OR virtualtransaction = ANY($3::text[])), "                              \
    "       (SELECT %1$s::int8 FROM %2$s WHERE %1$s > $4 ORDER BY %1$s DESC OFFSET %3$d LIMIT 1), "      \
    "       pg_relation_filenode(pg_get_serial_sequence($1, $2)) "                                       \
    "FROM pg_locks WHERE relation IN ($1::regclass, (SELECT pg_get_serial_sequence($1, $2)::regclass)) " \
    "AND mode = 'RowExclusiveLock' AND database = (SELECT oid FROM pg_database WHERE datname = "         \
    "current_database())"

static void disengage(struct floor *floor)
{
    free(floor->awaited);
    *floor = (struct floor){ .id = floor->id,
                             .basis = floor->basis,
                             .of_claim = NO_FLOOR,
                             .next_upkeep = clock_now() + LOOK_INTERVAL,
                             .last_took = floor->last_took,
                             .of_all = NO_FLOOR,
                             .of_unheld = NO_FLOOR,
                             .highest_seen = NO_FLOOR,
                             .settled_id = NO_FLOOR,
                             .awaited_id = NO_FLOOR,
                             .sweep_at = NO_FLOOR };
}

/* There may be lower rows still, and they come first. */
static void collapse(struct floor *floor)
{
    log_debug("a pending row has come up below the floor; claims start from the lowest id");
    floor->basis.has_misled = true;
    floor->basis.recent_count = 0;
    disengage(floor);
}

bool floor_prepare(struct poller *poller, struct error *err)
{
    const struct mapping *mapping = poller->mapping;
    disengage(&poller->floor);
    const struct column *id = mapping->id.count == 1 ? mapping->id.items[0] : NULL;
    if (!id || !type_is_integer(id->type) || poller->order.count == 0 || poller->order.items[0] != id ||
        sql_may_change_by_itself(poller->config->pending.text))
        return true;
    scoped(PGresult) sequence =
        pg_try(poller->pg, sequence_sql, PARAMS(param_text(mapping->table->sql), param_text(id->name)), err);
    if (!sequence || PQntuples(sequence) != 1)
        return sequence || err->kind != FAULT_OUTAGE;
    poller->floor.id = arena_format(poller->arena, "%s.%s", mapping->table->alias, id->sql);
    poller->floor.basis = (struct floor_basis){
        .is_allowed = poller->config->insert_only || poller->config->ordering == ORDERING_NONE ||
                      !mapping_part(mapping, ROLE_KEY),
        .margin = MARGIN_ROWS * MIN(result_int(sequence, 0, 0), INT32_MAX),
    };
    return true;
}

void floor_destroy(struct floor *floor)
{
    free(floor->awaited);
}

static bool watch_writers(struct poller *poller, struct error *err)
{
    struct floor *floor = &poller->floor;
    scoped_struct(arena) arena = arena_new();
    const char *sql = arena_format(arena, WRITERS_SQL, floor->id, poller->from, FLOOR_RECENT_IDS);
    /* Where the first look found only dead rows, another would pass over them all again. */
    bool is_futile = floor->basis.has_misled || (floor->awaited && floor->highest_seen == NO_FLOOR);
    int64_t known = is_futile ? INT64_MAX : floor->highest_seen;
    /* The statement's snapshot, and so the highest id, is older than its look at the locks. */
    scoped(PGresult) writers =
        pg_try(poller->pg, sql,
               PARAMS(param_text(poller->mapping->table->sql), param_text(poller->order.items[0]->name),
                      param_text(floor->awaited ?: "{}"), param_int8(arena, known)),
               err);
    if (!writers)
        return false;
    if (floor->awaited && floor->sequence_file != result_int(writers, 0, 3)) {
        collapse(floor);
        return true;
    }
    floor->sequence_file = result_int(writers, 0, 3);
    if (result_text(writers, 0, 2))
        floor->highest_seen = result_int(writers, 0, 2);
    if (result_bool(writers, 0, 1))
        return true;
    free(floor->awaited);
    floor->awaited = must(strdup(result_text(writers, 0, 0)));
    floor->settled_id = strcmp(floor->awaited, "{}") == 0 ? floor->highest_seen : floor->awaited_id;
    floor->awaited_id = floor->highest_seen;
    return true;
}

/* In steps, so that no claim waits long for it, unless it is running late. */
static bool sweep(struct poller *poller, const struct claim *claim, struct error *err)
{
    struct floor *floor = &poller->floor;
    bool period_over = clock_now() - floor->sweep_began >= SWEEP_PERIOD;
    if (floor->sweep_at == NO_FLOOR) {
        if (!period_over || floor->of_unheld == NO_FLOOR)
            return true;
        period_over = poller->config->poll_interval > SWEEP_PERIOD / 8;
        floor->sweep_began = clock_now();
        floor->sweep_at = floor->of_unheld;
        floor->sweep_step = FIRST_SWEEP_STEP;
        floor->sweep_blocks = 0;
    }

    bool is_last = period_over || floor->sweep_at <= floor->sweep_step;
    struct id_range range = { is_last ? NO_FLOOR : floor->sweep_at - floor->sweep_step, floor->sweep_at };
    struct probe step;
    if (!probe_claim(poller, claim, range, &step, err))
        return false;
    if (step.found) {
        collapse(floor);
        return true;
    }
    floor->sweep_at = range.above;
    floor->sweep_blocks += MAX(step.blocks - DESCENT_BLOCKS, 0);
    if (step.blocks > SWEEP_STEP_BLOCKS)
        floor->sweep_step = MAX(floor->sweep_step / 4 * 3, FIRST_SWEEP_STEP);
    else if (floor->sweep_step < INT64_MAX / 2)
        floor->sweep_step *= 2;
    if (is_last && floor->sweep_blocks < LONG_STRETCH_BLOCKS / 2)
        disengage(floor);
    return true;
}

/* Of the first `counts` of each list. Holds are listed oldest first, so one that is new comes last. */
static uint64_t hash_of(const struct claim *claim, const size_t *counts)
{
    const struct slices lists[] = { claim->topics, claim->keys, claim->rows };
    uint64_t hash = 0;
    for (size_t i = 0; i < LENGTH(lists); i++)
        array_foreach(name, lists[i].items, MIN(lists[i].count, counts[i]))
            hash = XXH3_64bits_withSeed(name->data, name->size, hash + i);
    return hash;
}

static bool leaves_out_as_much(const struct floor *floor, const struct claim *claim)
{
    return hash_of(claim, floor->left_out.counts) == floor->left_out.hash;
}

static bool keep_up(struct poller *poller, const struct claim *claim, struct error *err)
{
    struct floor *floor = &poller->floor;
    floor->next_upkeep = clock_now() + UPKEEP_INTERVAL;
    /* During a trial the sweep would find the rows on trial, so it waits for the next claim if it can. */
    bool may_wait =
        !leaves_out_as_much(floor, claim) && clock_now() - floor->sweep_began < SWEEP_PERIOD + SECOND / 2;
    return watch_writers(poller, err) && (may_wait || sweep(poller, claim, err));
}

/* Whatever is wrong, a claim will meet it and knows what to do. */
static bool give_up(struct poller *poller)
{
    disengage(&poller->floor);
    return !poller->pg->broken;
}

bool floor_before_claim(struct poller *poller, const struct claim *claim, int64_t *above, struct error *err)
{
    struct floor *floor = &poller->floor;
    if (floor->engaged && clock_now() >= floor->next_upkeep && !keep_up(poller, claim, err) &&
        !give_up(poller))
        return false;
    floor->of_claim = floor->engaged && leaves_out_as_much(floor, claim) ? floor->of_unheld : floor->of_all;
    *above = MAX(floor->of_claim, NO_FLOOR + floor->basis.margin) - floor->basis.margin;
    return true;
}

static int64_t id_of(const struct event *event)
{
    return event->label.data ? strtoll(event->label.data, NULL, 10) : NO_FLOOR + 1;
}

static bool reaches_below(const struct floor *floor, const struct batch *batch)
{
    batch_foreach(event, batch)
        if (event->label.data)
            return id_of(event) <= floor->of_claim;
    return false;
}

static void note_ids(struct floor_basis *basis, const struct batch *batch)
{
    for (size_t i = batch->count - MIN(batch->count, FLOOR_RECENT_IDS); i < batch->count; i++)
        if (batch->events[i].label.data)
            basis->recent[basis->recent_count++ % FLOOR_RECENT_IDS] = id_of(&batch->events[i]);
}

static int64_t lowest_recent_id(const struct floor_basis *basis)
{
    int64_t lowest = basis->recent_count < FEWEST_RECENT_IDS ? NO_FLOOR : INT64_MAX;
    array_foreach(id, basis->recent, MIN(basis->recent_count, FLOOR_RECENT_IDS))
        lowest = MIN(lowest, *id);
    return lowest;
}

static void raise_floor(struct floor *floor, const struct claim *claim, const struct batch *batch)
{
    int64_t clear = floor->settled_id;
    if (batch->count > 0)
        clear = MIN(clear, MAX(id_of(batch->events), NO_FLOOR + 1) - 1);
    floor->highest_seen = MAX(floor->highest_seen, lowest_recent_id(&floor->basis));

    /* A trial leaves out less for one claim, and says nothing of the next. */
    bool as_much = leaves_out_as_much(floor, claim);
    if (!as_much && claim->unlocked)
        return;
    floor->of_unheld = MAX(as_much ? floor->of_unheld : floor->of_all, clear);
    floor->left_out =
        (struct exclusions){ .counts = { claim->topics.count, claim->keys.count, claim->rows.count } };
    floor->left_out.hash = hash_of(claim, floor->left_out.counts);
    if (claim->topics.count + claim->keys.count + claim->rows.count == 0)
        floor->of_all = floor->of_unheld;
}

/* It looks at the very claim that was slow: the next may be a trial, which stops at the first held row. */
static bool consider_engaging(struct poller *poller, const struct claim *claim, struct error *err)
{
    struct floor *floor = &poller->floor;
    struct probe first;
    if (!probe_claim(poller, claim, ALL_IDS, &first, err))
        return false;
    if (first.blocks < LONG_STRETCH_BLOCKS)
        return true;
    log_debug("claims pass over %ld blocks of rows that cannot go; keeping a floor under the id",
              first.blocks);
    floor->engaged = true;
    floor->next_upkeep = floor->sweep_began = clock_now();
    return watch_writers(poller, err);
}

bool floor_after_claim(struct poller *poller, const struct claim *claim, struct batch *batch, usec_t took,
                       struct error *err)
{
    struct floor *floor = &poller->floor;
    /* A lock, a bad row or a changed one has cut this claim short, and may have ended its transaction. */
    if (!floor->basis.is_allowed || (batch->count == 0 && !batch->exhaustive))
        return true;
    if (floor->of_claim != NO_FLOOR && reaches_below(floor, batch)) {
        collapse(floor);
        batch->count = 0;
        batch->exhaustive = false;
        return true;
    }
    /* A trial meets the same old rows again and again. */
    if (!claim->unlocked)
        note_ids(&floor->basis, batch);
    if (floor->engaged) {
        raise_floor(floor, claim, batch);
        return true;
    }
    bool is_much_slower = took > floor->last_took * MUCH_SLOWER;
    if (took <= SLOW_CLAIM || (clock_now() < floor->next_upkeep && !is_much_slower))
        return true;
    floor->next_upkeep = clock_now() + LOOK_INTERVAL;
    floor->last_took = took;
    return consider_engaging(poller, claim, err) || give_up(poller);
}
