#include "relay/relay.h"

#include <assert.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/text.h"
#include "config/sources.h"
#include "relay/exactly_once.h"
#include "relay/position.h"
#include "relay/round.h"

#define LONGEST_OUTAGE_WAIT (5 * SECOND)
#define STANDBY_INTERVAL (200 * MILLISECOND)
#define SWEEP_INTERVAL (5 * SECOND)
#define LATE_REPORT_INTERVAL (20 * MILLISECOND)

static struct relay *relay_of(struct task *task)
{
    return (struct relay *)task;
}

static bool keep_owning(void *context)
{
    struct relay *relay = context;
    struct error unimportant;
    task_post(&relay->task, false);
    return !stop_requested(relay->task.stop) && relay->source->tick(relay->source, &unimportant);
}

struct patience relay_patience(struct relay *relay, usec_t deadline)
{
    return (struct patience){ MIN(deadline, relay->task.drain_by ?: NEVER), keep_owning, relay };
}

static void close_source(struct relay *relay)
{
    struct error only_repeats_follow;
    if (relay->position.is_loaded && !relay->kafka_down_since)
        position_store(relay, clock_now() + MIN(relay->config->claim_timeout / 4, 2 * SECOND),
                       &only_repeats_follow);
    relay->position.is_loaded = false;
    source_free(take(relay->source));
    /* With the lock went the right to write, and another relay may have done so since. */
    if (relay_is_exactly_once(relay) && relay->publisher) {
        publisher_free(take(relay->publisher));
        tracker_abort(relay->tracker);
    }
}

static bool open_source(struct relay *relay, struct error *err)
{
    const struct outbox_config *config = relay->config;
    relay->source = source_kind_of(config)->open(config, relay->lane, relay->task.stop, err);
    if (!relay->source)
        return false;
    free(relay->table);
    relay->table = must(strdup(relay->source->table));
    if (!relay->publisher) {
        scoped(char) id = relay_is_exactly_once(relay) ? exactly_once_id(config, relay->source) : NULL;
        relay->publisher = publisher_new(&config->kafka, id, config->claim_timeout);
    }
    return true;
}

static bool take_late_reports(struct relay *relay)
{
    if (!relay->publisher || relay_is_pooled(relay) || !publisher_is_busy(relay->publisher))
        return false;
    scoped_struct(arena) arena = arena_new();
    bool any = false;
    for (struct delivery_report report; publisher_late_report(relay->publisher, arena, &report, 0);
         any = true)
        tracker_late_report(relay->tracker, &report, clock_now());
    return any;
}

/* Nothing is claimed while Kafka is in doubt: it would lock rows to no purpose. */
static bool reach_kafka(struct relay *relay, struct error *err)
{
    usec_t now = clock_now();
    if (publisher_ready(relay->publisher, now + MIN(relay->config->claim_timeout / 2, 2 * SECOND), err)) {
        if (relay->kafka_down_since)
            holds_release_kafka(tracker_holds(relay->tracker));
        relay->kafka_down_since = 0;
        return true;
    }
    relay->kafka_down_since = relay->kafka_down_since ?: now;
    /* It may be only this relay that is cut off, so a standby gets its chance. */
    if (relay->may_own && clock_now() - relay->kafka_down_since > relay->config->claim_timeout) {
        relay->may_own = false;
        close_source(relay);
    }
    return false;
}

/* Finds the receipts of rows that someone else has settled, changed or deleted. */
static bool sweep_receipts(struct relay *relay, struct error *err)
{
    if (clock_now() < relay->next_sweep)
        return true;
    relay->next_sweep = clock_now() + SWEEP_INTERVAL;
    scoped_struct(arena) arena = arena_new();
    struct slices rows = tracker_receipt_refs(relay->tracker, arena);
    bool *exists = arena_array(arena, bool, rows.count);
    if (rows.count > 0 && !relay->source->verify(relay->source, rows, exists, err))
        return false;
    tracker_sweep(relay->tracker, exists);
    return true;
}

static void set_state(struct relay *relay, enum state state)
{
    if (!task_set_state(&relay->task, state))
        return;
    if (state == STATE_RELAYING)
        log_info("relaying");
    else
        log_info("standing by: another relay owns this %s", relay->config->lanes > 1 ? "lane" : "outbox");
}

static void stand_by(struct relay *relay)
{
    bool takes_turns = relay->source->takes_turns;
    relay->has_caught_up = true;
    set_state(relay, takes_turns ? STATE_RELAYING : STATE_STANDBY);
    if (!takes_turns)
        holds_release_all(tracker_holds(relay->tracker));
    relay->resume_at =
        clock_now() + MIN(takes_turns ? relay->config->poll_interval : NEVER, STANDBY_INTERVAL);
}

/* Reads what the last owner has left in Kafka. */
static bool take_over(struct relay *relay, struct error *err)
{
    if (relay_is_exactly_once(relay))
        return exactly_once_recover(relay, err);
    return !relay->source->place || position_load(relay, err);
}

/* With exactly_once a receipt is trusted past an update, so only one whose row is known to be unsettled is
 * taken. */
static bool take_handovers(struct relay *relay, struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    struct marker left = handovers_take(relay->handovers, arena, relay->config, relay->table, relay->lane);
    relay->has_taken_over = true;
    array_foreach(row, left.rows, left.count)
        row->is_settling = true;
    if (left.count > 0 && relay_is_exactly_once(relay) &&
        !exactly_once_drop_settled(relay, arena, &left, err))
        return false;
    tracker_restore(relay->tracker, left, false);
    return true;
}

static bool relay_as_owner(struct relay *relay, struct error *err)
{
    if (!take_over(relay, err))
        return false;
    /* A first position is stored before any row goes, or `end` would be another place after a crash. */
    if (relay->position.is_loaded && !relay->position.has_been_stored) {
        relay->owned_at = clock_now();
        return position_store(relay, clock_now() + relay->config->claim_timeout / 2, err);
    }
    if (!relay->has_taken_over && !take_handovers(relay, err))
        return false;

    if (relay->task.failures == 0)
        set_state(relay, STATE_RELAYING);
    usec_t next_round;
    if (!round_run(relay, &next_round, err))
        return false;
    set_state(relay, STATE_RELAYING);
    relay->resume_at = MAX(MIN(next_round, holds_next_due(tracker_holds(relay->tracker))),
                           publisher_throttled_until(relay->publisher));
    return position_keep(relay, err);
}

/* Does the next thing that there is to do, and sets `resume_at`. */
static bool work(struct relay *relay, struct error *err)
{
    relay->resume_at = 0;
    if (!relay->source && !open_source(relay, err))
        return false;
    take_late_reports(relay);
    if (exactly_once_is_open(relay)) {
        relay->resume_at = clock_now() + LATE_REPORT_INTERVAL;
        return relay->source->tick(relay->source, err) && exactly_once_resume(relay, err);
    }
    if (!reach_kafka(relay, err))
        return false;
    take_late_reports(relay);

    bool owned;
    relay->may_own = true;
    if (!sweep_receipts(relay, err) || !relay->source->own(relay->source, &owned, err))
        return false;
    if (!owned)
        stand_by(relay);
    return !owned || relay_as_owner(relay, err);
}

/* Between rounds: keeps the source alive, and cuts the rest short at a sign of work. */
static bool rest(struct relay *relay, struct error *err)
{
    struct source *source = relay->source;
    assert(source);
    struct source_news news = { .fd = -1 };
    if (!source->tick(source, err) || !source->listen(source, &news, err))
        return false;
    relay->owned_at = clock_now();
    usec_t claim_at = take_late_reports(relay) || news.has_rows ? 0 : news.claim_at ?: NEVER;
    relay->resume_at = MIN(relay->resume_at, MAX(claim_at, publisher_throttled_until(relay->publisher)));
    usec_t next_look = news.has_unread ? 0
                       : !relay_is_pooled(relay) && publisher_is_busy(relay->publisher)
                           ? clock_now() + LATE_REPORT_INTERVAL
                           : NEVER;
    relay->task.wake = (struct wake){ MIN(relay->resume_at, next_look), news.fd };
    return true;
}

/* -1 if they cannot be counted. */
static int64_t count_pending(struct relay *relay, size_t limit)
{
    size_t count;
    struct error unimportant;
    return relay->source && relay->source->backlog(relay->source, limit, &count, &unimportant)
               ? (int64_t)count
               : -1;
}

static bool step(struct task *task, struct error *err)
{
    struct relay *relay = relay_of(task);
    relay->tracker = relay->tracker ?: tracker_new(relay->config, task->seed);
    if (clock_now() >= relay->resume_at) {
        if (!work(relay, err))
            return false;
        if (task->drain_by && relay->resume_at) {
            task->is_done = !exactly_once_is_open(relay) && count_pending(relay, 1) == 0;
            relay->resume_at = MIN(relay->resume_at, clock_now() + SECOND);
        }
    }
    return clock_now() >= relay->resume_at || rest(relay, err);
}

static bool tick(struct task *task, struct error *err)
{
    struct relay *relay = relay_of(task);
    return !relay->source || rest(relay, err);
}

static struct retry recover(struct task *task, struct error *err)
{
    struct relay *relay = relay_of(task);
    relay->resume_at = 0;
    if (relay->source && (err->kind == FAULT_OUTBOX || relay->source->is_broken(relay->source)))
        close_source(relay);
    /* The next round finds the rows at fault, and reports them. */
    if (task->failures == 1 && err->kind == FAULT_SETTLING)
        return (struct retry){ .is_quiet = true };
    /* A restart of Kafka is noticed by librdkafka, which has its own backoff. */
    usec_t longest = relay->kafka_down_since ? SECOND : LONGEST_OUTAGE_WAIT;
    return (struct retry){ relay->config->retry.initial, .max = MIN(relay->config->retry.max, longest) };
}

static void describe(struct task *task)
{
    struct relay *relay = relay_of(task);
    const char *waits_for = relay->source ? relay->source->waits_for : NULL;
    text_copy(task->status.waits_for, sizeof task->status.waits_for, waits_for ?: "");
    if (relay->tracker)
        holds_report(tracker_holds(relay->tracker), &task->status);
}

static void free_relay(struct task *task)
{
    struct relay *relay = relay_of(task);
    if (task->drain_by && !stop_requested(task->stop))
        task->status.left = task->is_done ? 0 : count_pending(relay, MOST_COUNTED);
    task_post(task, true);
    take_late_reports(relay);
    close_source(relay);
    if (relay->table && relay->handovers)
        handovers_leave(relay->handovers, relay->config, relay->table, relay->tracker);
    publisher_free(relay->publisher);
    tracker_free(relay->tracker);
    encoder_free(relay->encoder);
    free(relay->table);
    free(relay);
}

struct task *relay_new(const struct outbox_config *config, unsigned lane, struct handovers *handovers)
{
    static const struct task_type type = { step, tick, recover, describe, .free = free_relay };
    struct relay *relay = allocate(struct relay, 1);
    *relay = (struct relay){
        .task = { &type, .tick_interval = MIN(config->claim_timeout / 8, SECOND / 4), .log = { config->name },
                  .status.left = -1 },
        .config = config,
        .lane = lane,
        .handovers = handovers,
        .claim_size = claim_size_at_first(config),
    };
    if (config->lanes > 1)
        snprintf(relay->task.log.lane, sizeof relay->task.log.lane, "%u", lane);
    return &relay->task;
}

void relay_lend_publisher(struct task *task, struct publisher *publisher)
{
    struct relay *relay = relay_of(task);
    relay->publisher = publisher;
    /* The pool has decided that it is time. */
    relay->resume_at = publisher ? publisher_throttled_until(publisher) : relay->resume_at;
}

void relay_take_report(struct task *task, const struct delivery_report *report)
{
    tracker_late_report(relay_of(task)->tracker, report, clock_now());
}

struct relay_outlook relay_outlook(struct task *task)
{
    const struct relay *relay = relay_of(task);
    if (!relay->tracker)
        return (struct relay_outlook){ 0 };
    bool is_idle =
        relay->source && task->failures == 0 && relay->has_caught_up && tracker_is_idle(relay->tracker);
    return (struct relay_outlook){ tracker_awaits_kafka(relay->tracker), is_idle,
                                   is_idle ? relay->source->glance_sql : NULL };
}

int64_t relay_count_pending(struct task *task)
{
    return count_pending(relay_of(task), MOST_COUNTED);
}

static bool become_owner(struct relay *relay, struct error *err)
{
    /* A relay that has stopped takes the lock for a moment at each try. */
    for (usec_t give_up = clock_now() + 2 * SECOND; clock_now() < give_up;) {
        bool owned = false;
        if (!relay->source->own(relay->source, &owned, err) || owned)
            return owned;
        stop_wait(NULL, -1, 0, clock_now() + STANDBY_INTERVAL / 2);
    }
    error_set(err, FAULT_OUTBOX, "a relay owns this outbox");
    return error_hint(err, "stop every relay of it first, standbys too; `outboxd status` names the owner");
}

static bool store_for_good(struct relay *relay, struct error *err)
{
    relay->owned_at = clock_now();
    bool is_stored = position_store(relay, clock_now() + relay->config->claim_timeout / 2, err);
    while (is_stored && exactly_once_is_open(relay))
        is_stored = exactly_once_resume(relay, err);
    return is_stored && (relay->position.stored_moves == relay->source->moves ||
                         error_set(err, FAULT_OUTAGE, "Kafka has aborted the transaction with the position"));
}

bool relay_set_position(const struct outbox_config *config, const char *start, struct error *err)
{
    struct relay *relay = relay_of(relay_new(config, 0, NULL));
    relay->tracker = tracker_new(config, 0);
    relay->task.board = &(struct status_board){ .mutex = PTHREAD_MUTEX_INITIALIZER };
    relay->position.replacement = start;
    bool is_set = open_source(relay, err) &&
                  publisher_ready(relay->publisher, clock_now() + config->claim_timeout / 2, err) &&
                  become_owner(relay, err) && take_over(relay, err) && store_for_good(relay, err);
    relay->position.is_loaded = false;
    free_relay(&relay->task);
    return is_set;
}

bool relay_skip(const struct outbox_config *config, usec_t deadline, uint64_t *letter, struct error *err)
{
    struct status_board board = { .mutex = PTHREAD_MUTEX_INITIALIZER };
    struct task *task = relay_new(config, 0, NULL);
    struct relay *relay = relay_of(task);
    relay->skips_all = relay->has_taken_over = true;
    task->board = &board;
    task->drain_by = deadline;
    bool has_worked = true;
    while (has_worked && !task_has_ended(task)) {
        has_worked = step(task, err);
        stop_wait(NULL, -1, 0, MIN(task->is_done ? 0 : task->wake.at, clock_now() + STANDBY_INTERVAL));
    }
    *letter = relay->last_skipped;
    describe(task);
    bool is_done = task->is_done;
    if (has_worked && !is_done)
        error_set(err, FAULT_ROW, "%s",
                  task->status.held > 0 ? task->status.longest_held->reason
                                        : "another transaction has locked the row");
    task->drain_by = 0;
    free_relay(task);
    return is_done;
}
