/*
 * A run has a config and some kinds of fault, all chosen by its seed. The application writes while the faults
 * strike. Then the servers recover, and whatever is not behind some lasting trouble must drain. Then that
 * trouble ends too, and everything must.
 */
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>
#include <utlist.h>

#include "config/sources.h"
#include "relay/relay.h"
#include "simulation.h"

#define LOOK_INTERVAL (100 * MILLISECOND)
#define LASTING (NEVER - 1)

enum {
    EVENTS = 10000,
    FAULTS = 100,
    SMALL_PAYLOAD = 16,
    TIMEOUTS_OF_STANDSTILL = 20,
};

static enum {
    WRITING,
    RECOVERING,
    DRAINING
} phase;
static struct outbox_config config;
static struct totals *totals;
static unsigned relay_count;
static unsigned key_count;
static unsigned mean_transaction;
static bool changes_types;
static usec_t mean_gap; /* between faults */
static usec_t next_write = NEVER;
static usec_t next_fault = NEVER;
static usec_t next_look = NEVER;
static unsigned faults_struck;
static struct entry next_entry; /* for the next row */

static void run_relay(void)
{
    struct process *process = current;
    struct handovers *handovers = handovers_new();
    struct status_board *board = allocate(struct status_board, 1);
    for (;; process->stop.requested = false) {
        struct task *task = relay_new(&config, 0, handovers);
        task->stop = &process->stop;
        task->board = board;
        task->seed = roll(UINT32_MAX);
        task_run(task);
    }
}

/* The application. */

static usec_t for_a_while(void)
{
    return now + roll_between(5 * MILLISECOND, 3 * config.claim_timeout);
}

static usec_t for_a_while_or_to_the_end(void)
{
    return roll(16) ? for_a_while() : LASTING;
}

static void write_transaction(void)
{
    uint32_t xid = (uint32_t)table_new_xid();
    usec_t commits_at = roll(50) ? now : now + roll_between(MILLISECOND, SECOND);
    usec_t ends_at = commits_at;
    bool rolls_back = table.has_cursor && roll(50) == 0;
    bool draws_early = table.has_cursor && roll(100) == 0;
    if (rolls_back || draws_early)
        ends_at = commits_at = now + roll_between(100, 300 * MILLISECOND);
    table.last_id += rolls_back ? 1 + roll(mean_transaction) : 0;
    for (unsigned left = rolls_back ? 0 : 1 + roll(2 * mean_transaction); left > 0; left--) {
        struct row row = { .xmin = xid,
                           .topic = (int)roll(TOPICS),
                           .key = roll(20) ? (int)roll(key_count) : NO_KEY,
                           .partition = roll(100) ? ANY_PARTITION : 0,
                           .may_come_late = draws_early,
                           .commits_at = commits_at };
        /* Writers of one key take turns. */
        const struct row *ahead = row.key == NO_KEY ? NULL : table.last_of_key[row.topic][row.key];
        row.commits_at = MAX(row.commits_at, ahead ? ahead->commits_at : 0);
        /* Few contents, so that many rows are twins. */
        next_entry.content = roll(3);
        next_entry.size = next_entry.size ?: roll(100) ? SMALL_PAYLOAD : SMALL_PAYLOAD + roll(4000);
        table_insert(row, next_entry);
        next_entry = (struct entry){ 0 };
        ends_at = MAX(ends_at, row.commits_at);
    }
    if (table.has_cursor && !draws_early && ends_at > now)
        log_add_writer(ends_at, roll(4) ? NEVER : now + roll((unsigned)(ends_at - now)));
}

/* Near the head, where the relay is at work. NULL if there is none that the application could change. */
static struct row *any_row(void)
{
    struct row *row = table.pending;
    for (usec_t steps = roll_between(1, 64) - 1; row && (row->locker || (steps > 0 && row->next)); steps--)
        row = row->next;
    return row && now >= MAX(row->commits_at, row->locked_until) ? row : NULL;
}

/* Faults. Each is false if it cannot strike now. */

static bool bad_value(void)
{
    next_entry.trouble = TROUBLE_BAD_VALUE;
    return true;
}

static bool refused_record(void)
{
    next_entry.trouble = TROUBLE_POISON;
    return true;
}

static bool oversized_row(void)
{
    next_entry.trouble = TROUBLE_OVERSIZE;
    return true;
}

static bool large_row(void)
{
    next_entry.size = (uint32_t[]){ TOPIC_LIMIT - 1000, TOPIC_LIMIT + 1000, HANG_UP_LIMIT + 1000 }[roll(3)];
    return true;
}

static bool lock_row(void)
{
    struct row *row = any_row();
    if (row)
        row->locked_until = for_a_while_or_to_the_end();
    return row;
}

static bool lock_many_rows(void)
{
    usec_t until = for_a_while();
    struct row *row;
    DL_FOREACH(table.pending, row)
        row->locked_until = row->locker ? 0 : MAX(row->locked_until, until);
    return table.pending;
}

static bool refuse_settling(void)
{
    if (table.pending)
        (any_row() ?: table.pending)->unsettleable_until = for_a_while_or_to_the_end();
    return table.pending;
}

static void mend(struct row *row)
{
    ledger_add(row, (struct entry){ .content = (uint32_t)ledger_count(), .size = SMALL_PAYLOAD });
    table_update(row);
}

/* docs/guarantees.md says why a new payload and a new type for it cannot be told apart. */
static bool update_payload(void)
{
    struct row *row = changes_types || table.has_cursor ? NULL : any_row();
    if (row)
        mend(row);
    return row;
}

static bool update_other_column(void)
{
    struct row *row = any_row();
    if (!row)
        return false;
    row->entry->may_repeat |= config.delivery == DELIVERY_AT_LEAST_ONCE || table.ids != IDS_UNIQUE;
    table_update(row);
    return true;
}

static bool delete_row(void)
{
    struct row *row = any_row();
    if (!row)
        return false;
    row->has_had_turn = row->is_deleted = true;
    table_delete(row);
    return true;
}

static bool make_pending_again(void)
{
    const struct row *old = table.last_of_key[roll(TOPICS)][roll(key_count)];
    if (!old || !old->entry->is_in_topic || !old->was_settled || changes_types)
        return false;
    struct row *row;
    DL_FOREACH(table.pending, row)
        if (row->topic == old->topic && row->key == old->key)
            return false;
    table_insert(
        (struct row){ .id = old->id, .topic = old->topic, .key = old->key, .partition = old->partition },
        (struct entry){ .content = old->entry->content, .size = old->entry->size });
    return true;
}

static bool vacuum_full(void)
{
    if (!table_rewrite(true))
        return false;
    if (table.ids == IDS_NONE)
        ledger_excuse_repeats();
    return true;
}

static bool alter_column_type(void)
{
    if (!changes_types || table.ids != IDS_UNIQUE || !table_rewrite(false))
        return false;
    table.types += roll(2);
    ledger_excuse_repeats();
    return true;
}

static bool end_session(void)
{
    table_end_session(processes[roll(relay_count)]->session);
    return true;
}

static bool database_outage(void)
{
    table.down_until = for_a_while();
    for (unsigned slot = 0; slot < relay_count; slot++)
        table_end_session(processes[slot]->session);
    return true;
}

static bool lose_commits_answer(void)
{
    table.loses_an_answer = true;
    return true;
}

static bool kill_relay(void)
{
    unsigned slot = roll(relay_count);
    table_end_session(processes[slot]->session);
    broker_orphan(processes[slot]->producer);
    process_start(slot, run_relay, now + roll_between(MILLISECOND, SECOND));
    return true;
}

static bool freeze_relay(void)
{
    struct process *process = processes[roll(relay_count)];
    usec_t until = for_a_while();
    process->frozen_until = MAX(process->frozen_until, until);
    return true;
}

static bool reload(void)
{
    struct process *process = processes[roll(relay_count)];
    process->stop.requested = true;
    process->wake_at = process->is_resting ? now : process->wake_at;
    return true;
}

static bool fatal_producer_error(void)
{
    broker_break_producer(processes[roll(relay_count)]->producer);
    return true;
}

static bool kafka_outage(void)
{
    broker.down_until = for_a_while();
    return true;
}

static bool slow_kafka(void)
{
    broker.slow_until = for_a_while();
    return true;
}

static bool narrow_link(void)
{
    broker.narrow_until = for_a_while();
    return true;
}

static bool quota(void)
{
    broker.throttles_until = for_a_while();
    return true;
}

static bool late_end_of_transaction(void)
{
    broker.repeats_an_ending = config.delivery == DELIVERY_EXACTLY_ONCE;
    return broker.repeats_an_ending;
}

static struct log *any_partition(void)
{
    struct broker_topic *topic = &broker.topics[roll(BROKER_TOPICS)];
    return &topic->partitions[roll(topic->partition_count)];
}

static bool silent_partition(void)
{
    any_partition()->silent_until = for_a_while();
    return true;
}

static bool leaderless_partition(void)
{
    any_partition()->leaderless_until = for_a_while();
    return true;
}

static bool too_few_replicas(void)
{
    any_partition()->short_until = for_a_while();
    return true;
}

static bool topic_made_anew(void)
{
    struct broker_topic *topic = &broker.topics[roll(TOPICS)];
    *topic = (struct broker_topic){ topic->name, 1 + roll(MAX_PARTITIONS), topic->limit,
                                    .missing_until = roll(2) ? now : for_a_while_or_to_the_end() };
    return true;
}

static bool no_topic_for_letters(void)
{
    broker.topics[LETTERS].missing_until = for_a_while();
    return true;
}

#define FAULT(name)        \
    {                      \
#name, name, false \
    }

static struct fault_kind {
    const char *name;
    bool (*strike)(void);
    bool is_chosen;
} faults[] = {
    FAULT(bad_value),
    FAULT(refused_record),
    FAULT(oversized_row),
    FAULT(large_row),
    FAULT(lock_row),
    FAULT(lock_many_rows),
    FAULT(refuse_settling),
    FAULT(update_payload),
    FAULT(update_other_column),
    FAULT(delete_row),
    FAULT(make_pending_again),
    FAULT(vacuum_full),
    FAULT(alter_column_type),
    FAULT(end_session),
    FAULT(database_outage),
    FAULT(lose_commits_answer),
    FAULT(kill_relay),
    FAULT(freeze_relay),
    FAULT(reload),
    FAULT(fatal_producer_error),
    FAULT(kafka_outage),
    FAULT(slow_kafka),
    FAULT(narrow_link),
    FAULT(quota),
    FAULT(late_end_of_transaction),
    FAULT(silent_partition),
    FAULT(leaderless_partition),
    FAULT(too_few_replicas),
    FAULT(topic_made_anew),
    FAULT(no_topic_for_letters),
};

static void strike(void)
{
    struct fault_kind *fault = &faults[roll(LENGTH(faults))];
    if (!fault->is_chosen || !fault->strike()) {
        next_fault = now + roll(MILLISECOND);
        return;
    }
    note("fault: %s", fault->name);
    faults_struck++;
    /* Most mistakes need two faults at once. */
    next_fault = now + (roll(3) ? roll(3 * (unsigned)mean_gap) : roll_between(100, 50 * MILLISECOND));
}

/* The end of a run. */

static bool is_troubled(const struct row *row)
{
    return row->locked_until == LASTING || row->unsettleable_until == LASTING ||
           row->entry->trouble == TROUBLE_OVERSIZE || broker.topics[row->topic].missing_until == LASTING;
}

static size_t count_free_rows(const struct row **first)
{
    bool is_blocked[TOPICS][MAX_KEYS] = { false };
    size_t count = 0;
    const struct row *row;
    DL_FOREACH(table.pending, row) {
        bool alone = false;
        bool *blocked = row->key == NO_KEY ? &alone : &is_blocked[row->topic][row->key];
        *blocked |= is_troubled(row);
        if (!*blocked && count++ == 0)
            *first = row;
    }
    return count;
}

static void end_trouble(void)
{
    array_foreach(topic, broker.topics, TOPICS)
        topic->missing_until = 0;
    struct row *row;
    DL_FOREACH(table.pending, row) {
        row->locked_until = row->unsettleable_until = 0;
        if (row->entry->trouble == TROUBLE_OVERSIZE && !row->locker)
            mend(row);
    }
}

static void look(void)
{
    static size_t last_count;
    static usec_t moved_at;
    next_look = now + LOOK_INTERVAL;
    if (phase == DRAINING)
        end_trouble();
    const struct row *first = NULL;
    size_t count = count_free_rows(&first);
    if (count != last_count || count == 0)
        moved_at = now;
    last_count = count;
    if (first && now - moved_at > TIMEOUTS_OF_STANDSTILL * MAX(config.claim_timeout, 3 * SECOND))
        violation("stalled: %zu rows could go, such as row %u", count, first->id);
    if (count == 0 && phase == RECOVERING) {
        note("lasting trouble ends");
        phase = DRAINING;
    }
    if (table.pending)
        return;
    totals->events += ledger_count();
    totals->faults += faults_struck;
    fflush(stdout);
    _exit(EXIT_SUCCESS);
}

usec_t schedule_next_due(void)
{
    return MIN(MIN(next_write, next_fault), next_look);
}

void schedule_act(void)
{
    if (now >= next_look) {
        look();
    } else if (now >= next_fault) {
        strike();
    } else {
        write_transaction();
        next_write = now + roll((unsigned)(2 * mean_gap * FAULTS * mean_transaction / EVENTS) + 1);
    }
    if (phase == WRITING && ledger_count() >= EVENTS) {
        note("the faults end");
        phase = RECOVERING;
        next_write = next_fault = NEVER;
        next_look = now;
    }
}

static void choose_config(void)
{
    config = (struct outbox_config){ .name = "outbox",
                                     .ordering = ORDERING_KEY,
                                     .lanes = 1,
                                     .marker_topic = "markers",
                                     .dead_letter.topic = "letters" };
    config.delivery = roll(2) ? DELIVERY_AT_LEAST_ONCE : DELIVERY_EXACTLY_ONCE;
    config.poll_interval = roll_between(10 * MILLISECOND, 200 * MILLISECOND);
    config.batch_size = (unsigned)roll_between(8, 2000);
    config.largest_batch = config.batch_size * (1 + roll(4));
    config.batch_bytes = (size_t)roll_between(64 << 10, 8 << 20);
    config.claim_timeout = roll_between(SECOND, 10 * SECOND);
    config.retry.attempts = 1 + roll(4);
    config.retry.initial = roll_between(10 * MILLISECOND, 500 * MILLISECOND);
    config.retry.max = 2 * SECOND;
    config.dead_letter.max_per_minute = roll(8) ? 1000 : 200;
    table.config = &config;
    table.ids = roll(2)                                               ? IDS_UNIQUE
                : config.delivery == DELIVERY_EXACTLY_ONCE || roll(2) ? IDS_REPEAT
                                                                      : IDS_NONE;
    table.has_cursor = roll(3) == 0;
    if (table.has_cursor) {
        table.ids = IDS_UNIQUE;
        config.source = 1;
        config.cursor = (struct cursor_config){ .start.text = "beginning", .topic = config.marker_topic };
    }
}

static void choose_cluster(void)
{
    broker.latency = roll_between(100, 5 * MILLISECOND);
    for (int topic = 0; topic < TOPICS; topic++) {
        broker.topics[topic] =
            (struct broker_topic){ topic_names[topic], .limit = roll(2) ? TOPIC_LIMIT : SIZE_MAX };
        broker.topics[topic].partition_count = 1 + roll(MAX_PARTITIONS);
    }
    broker.topics[LETTERS] =
        (struct broker_topic){ config.dead_letter.topic, 2, .limit = roll(2) ? 20000 : SIZE_MAX };
    broker.topics[MARKERS] = (struct broker_topic){ config.marker_topic, 1, .limit = SIZE_MAX };
}

void schedule_run(uint64_t seed, struct totals *shared)
{
    totals = shared;
    seed_dice(seed);
    choose_config();
    choose_cluster();
    relay_count = 1 + roll(MAX_RELAYS);
    key_count = (unsigned)roll_between(1, MAX_KEYS);
    mean_transaction = (unsigned)roll_between(1, 50);
    mean_gap = roll_between(20 * MILLISECOND, 2 * SECOND);
    changes_types = roll(3) == 0 && !table.has_cursor;
    /* With few kinds, those meet each other often. */
    unsigned odds = (unsigned)roll_between(1, 8);
    array_foreach(fault, faults, LENGTH(faults))
        fault->is_chosen = roll(odds) == 0;
    faults[roll(4)].is_chosen = true;
    note("%s, %s, ids %d, %u relays, %u keys, batch_size %u, claim_timeout %.1f s",
         source_names[config.source],
         config.delivery == DELIVERY_EXACTLY_ONCE ? "exactly_once" : "at_least_once", table.ids, relay_count,
         key_count, config.batch_size, (double)config.claim_timeout / SECOND);

    for (unsigned slot = 0; slot < relay_count; slot++)
        process_start(slot, run_relay, now);
    next_write = next_fault = now;
    sleep_until(NEVER);
    abort();
}
