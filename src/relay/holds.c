#include "relay/holds.h"

#include <sys/param.h>
#include <uthash.h>

#include "base/backoff.h"
#include "base/text.h"
#include "base/topic.h"

enum {
    MAX_NAME_BYTES = 8 << 20,
};

enum scope {
    SCOPE_TOPIC,
    SCOPE_KEY,
    SCOPE_ROW,
    SCOPES,
};

enum trial {
    TRIAL_NONE,
    TRIAL_UNSEEN,
    TRIAL_UNTRIED,
    TRIAL_PASSED,
};

struct hold {
    UT_hash_handle hh;
    enum scope scope;
    enum trial trial;
    enum outcome cause;
    struct row_ref ref; /* the row at fault */
    unsigned failures;  /* in a row */
    unsigned attempts;  /* of those, the row's own */
    uint64_t judged_in;
    usec_t due;
    char *label;
    char *reason;
    size_t name_size;
    char name[]; /* as struct claim wants it */
};

struct holds {
    const struct outbox_config *config;
    struct hold *in_scope[SCOPES];
    size_t count;
    size_t name_bytes;
    unsigned seed;
    uint64_t claim_number;
    struct hold *trials[MAX_TRIALS];
    size_t trial_count;
    usec_t planned_at;
    usec_t no_trials_until;
};

#define holds_foreach(hold, holds, scope)                                                             \
    for (struct hold *hold = (holds)->in_scope[scope], *next_; hold && (next_ = hold->hh.next, true); \
         hold = next_)

struct holds *holds_new(const struct outbox_config *config, unsigned seed)
{
    struct holds *holds = allocate(struct holds, 1);
    *holds = (struct holds){ .config = config, .seed = seed };
    return holds;
}

static void release(struct holds *holds, struct hold *hold)
{
    HASH_DEL(holds->in_scope[hold->scope], hold);
    holds->count--;
    holds->name_bytes -= hold->name_size;
    free(hold->label);
    free(hold->reason);
    free(hold);
}

static bool waits_for_kafka(enum outcome cause)
{
    return cause == OUTCOME_NO_TOPIC || cause == OUTCOME_NO_PARTITION || cause == OUTCOME_IN_FLIGHT;
}

static void release_many(struct holds *holds, bool all)
{
    holds->trial_count = 0;
    for (enum scope scope = 0; scope < SCOPES; scope++)
        holds_foreach(hold, holds, scope)
            if (all || waits_for_kafka(hold->cause))
                release(holds, hold);
}

void holds_release_kafka(struct holds *holds)
{
    release_many(holds, false);
}

void holds_release_all(struct holds *holds)
{
    release_many(holds, true);
}

void holds_free(struct holds *holds)
{
    if (holds)
        holds_release_all(holds);
    free(holds);
}

static bool is_full(const struct holds *holds)
{
    return holds->count >= MAX_HOLDS || holds->name_bytes >= MAX_NAME_BYTES;
}

static bool is_ordered(const struct holds *holds, const struct event *event)
{
    return holds->config->ordering == ORDERING_KEY && event->record.key.data &&
           topic_name_is_legal(event->record.topic);
}

/* Null when the event has no name in that scope. */
static struct slice name_of(const struct holds *holds, struct arena *arena, const struct event *event,
                            enum scope scope)
{
    const struct record *record = &event->record;
    if (scope != SCOPE_KEY)
        return scope == SCOPE_TOPIC ? record->topic : row_ref_bytes(&event->ref);
    if (!is_ordered(holds, event))
        return (struct slice){ 0 };
    size_t size = record->topic.size + 1 + record->key.size;
    char *name = arena_alloc(arena, size);
    char *space = mempcpy(name, record->topic.data, record->topic.size);
    *space = ' ';
    memcpy(space + 1, record->key.data, record->key.size);
    return (struct slice){ name, size };
}

static struct hold *find(const struct holds *holds, struct arena *arena, const struct event *event,
                         enum scope scope)
{
    struct hold *hold = NULL;
    struct slice name = holds->in_scope[scope] ? name_of(holds, arena, event, scope) : (struct slice){ 0 };
    if (name.data)
        HASH_FIND(hh, holds->in_scope[scope], name.data, name.size, hold);
    return hold;
}

static int compare_due(const void *a, const void *b)
{
    usec_t first = (*(struct hold *const *)a)->due;
    usec_t second = (*(struct hold *const *)b)->due;
    return (first > second) - (first < second);
}

static void choose_trials(struct holds *holds, struct arena *arena, usec_t now)
{
    struct hold **due = arena_array(arena, struct hold *, holds->count);
    size_t count = 0;
    for (enum scope scope = 0; scope < SCOPES; scope++)
        holds_foreach(hold, holds, scope) {
            hold->trial = TRIAL_NONE;
            if (MAX(hold->due, holds->no_trials_until) <= now)
                due[count++] = hold;
        }
    qsort((void *)due, count, sizeof(struct hold *), compare_due);
    holds->trial_count = MIN(count, MAX_TRIALS);
    for (size_t i = 0; i < holds->trial_count; i++)
        (holds->trials[i] = due[i])->trial = TRIAL_UNSEEN;
}

static struct slices names_in(const struct holds *holds, struct arena *arena, enum scope scope,
                              enum trial trial)
{
    struct slices names = { arena_array(arena, struct slice, HASH_COUNT(holds->in_scope[scope])), 0 };
    holds_foreach(hold, holds, scope)
        if (hold->trial == trial)
            names.items[names.count++] = (struct slice){ hold->name, hold->name_size };
    return names;
}

struct claim holds_plan(struct holds *holds, struct arena *arena, usec_t now)
{
    holds->claim_number++;
    holds->planned_at = now;
    choose_trials(holds, arena, now);
    return (struct claim){
        .topics = names_in(holds, arena, SCOPE_TOPIC, TRIAL_NONE),
        .keys = names_in(holds, arena, SCOPE_KEY, TRIAL_NONE),
        .rows = names_in(holds, arena, SCOPE_ROW, TRIAL_NONE),
        .trial_rows = names_in(holds, arena, SCOPE_ROW, TRIAL_UNSEEN),
        .unlocked = holds->trial_count > 0 || is_full(holds),
    };
}

static bool is_going(const struct event *event)
{
    return event_is_pending(event) || event_is_confirmed(event);
}

static enum scope scope_for(const struct holds *holds, const struct event *event)
{
    if (event->outcome == OUTCOME_NO_TOPIC)
        return SCOPE_TOPIC;
    /* A row that only waits to be settled has had its turn, so its key goes on. */
    return is_ordered(holds, event) && !event_is_confirmed(event) ? SCOPE_KEY : SCOPE_ROW;
}

static bool is_about(const struct hold *hold, const struct event *event)
{
    return hold && slice_equal(row_ref_bytes(&hold->ref), row_ref_bytes(&event->ref));
}

struct blocked {
    UT_hash_handle hh;
};

void holds_screen(const struct holds *holds, struct batch *batch)
{
    struct blocked *blocked = NULL;
    batch_foreach(event, batch) {
        if (!blocked && holds->trial_count == 0 && is_going(event))
            continue;
        struct slice key = name_of(holds, batch->arena, event, SCOPE_KEY);
        struct blocked *blocker = NULL;
        if (key.data)
            HASH_FIND(hh, blocked, key.data, key.size, blocker);

        /* A row on trial comes whatever its key, which may have turned out to be a held one. */
        const struct hold *on_key = find(holds, batch->arena, event, SCOPE_KEY);
        const struct hold *on_topic = find(holds, batch->arena, event, SCOPE_TOPIC);
        bool behind = blocker || (on_key && !on_key->trial) || (key.data && on_topic && !on_topic->trial);
        if (behind && !event_is_confirmed(event) && event->outcome != OUTCOME_IN_FLIGHT)
            event->outcome = OUTCOME_SKIPPED;

        const struct hold *own = on_key ?: find(holds, batch->arena, event, SCOPE_ROW);
        if (own && own->cause == OUTCOME_BAD)
            event->company = 1;
        if (event->outcome == OUTCOME_BAD)
            event->attempts = 1 + (is_about(own, event) ? own->attempts : 0);
        if (key.data && !blocker && (on_key || !is_going(event))) {
            blocker = arena_array(batch->arena, struct blocked, 1);
            HASH_ADD_KEYPTR(hh, blocked, key.data, key.size, blocker);
        }
    }
    HASH_CLEAR(hh, blocked);
}

/* What is cheap to try again and not the row's fault is tried often, whatever retry.max allows. */
static usec_t longest_wait(const struct holds *holds, enum outcome cause)
{
    usec_t longest = cause == OUTCOME_LOCKED ? SECOND : waits_for_kafka(cause) ? 2 * SECOND : NEVER;
    return MIN(longest, holds->config->retry.max);
}

static void set_due(struct holds *holds, struct hold *hold, usec_t now)
{
    hold->trial = TRIAL_NONE;
    /* Bad rows that fail together share their jitter, so that their dead letters keep their order. */
    unsigned shared = (unsigned)holds->planned_at;
    hold->due = now + backoff_delay(holds->config->retry.initial, longest_wait(holds, hold->cause),
                                    hold->failures, hold->cause == OUTCOME_BAD ? &shared : &holds->seed);
}

char *hold_reason(const struct event *event)
{
    if (event->settling == SETTLING_REFUSED)
        return text_format("it is in Kafka, but %s", event->settling_error);
    return event->unburied ? text_format("%s; not dead-lettered: %s", event->reason, event->unburied)
                           : text_format("%s", event->reason);
}

static struct hold *add(struct holds *holds, struct slice name, enum scope scope)
{
    struct hold *hold = must(calloc(1, sizeof *hold + name.size));
    *hold = (struct hold){ .scope = scope, .name_size = name.size };
    memcpy(hold->name, name.data, name.size);
    HASH_ADD_KEYPTR(hh, holds->in_scope[scope], hold->name, name.size, hold);
    holds->count++;
    holds->name_bytes += name.size;
    return hold;
}

static bool impose(struct holds *holds, struct arena *arena, struct event *event, usec_t now)
{
    enum scope scope = scope_for(holds, event);
    struct hold *hold = find(holds, arena, event, scope);
    if (hold ? hold->judged_in == holds->claim_number : is_full(holds))
        return false;
    hold = hold ?: add(holds, name_of(holds, arena, event, scope), scope);
    if (scope != SCOPE_TOPIC && !is_about(hold, event))
        hold->failures = hold->attempts = 0;

    char *reason = hold_reason(event);
    event->newly_held = hold->failures++ == 0 || strcmp(hold->reason, reason) != 0;
    free(hold->reason);
    free(hold->label);
    hold->reason = reason;
    hold->label = must(strndup(event->label.data ?: "", sizeof(struct held_row){ 0 }.row));
    hold->attempts = MAX(hold->attempts, event->attempts);
    hold->cause = event->outcome;
    hold->ref = event->ref;
    hold->judged_in = holds->claim_number;
    set_due(holds, hold, now);
    return true;
}

static size_t end_trials(struct holds *holds, bool exhaustive, usec_t now)
{
    size_t ended = 0;
    bool any_seen = false;
    array_foreach(hold, holds->trials, holds->trial_count)
        any_seen |= (*hold)->trial != TRIAL_UNSEEN;
    array_foreach(each, holds->trials, holds->trial_count) {
        struct hold *hold = *each;
        /* One that was crowded out by other trials stays due. */
        if (hold->trial == TRIAL_PASSED || (hold->trial == TRIAL_UNSEEN && (exhaustive || !any_seen))) {
            release(holds, hold);
            ended++;
        } else if (hold->trial == TRIAL_UNTRIED) {
            set_due(holds, hold, now);
        }
    }
    /* Trials get at most half of the time. */
    if (holds->trial_count > 0)
        holds->no_trials_until = now + (now - holds->planned_at) + 1;
    holds->trial_count = 0;
    return ended;
}

size_t holds_judge(struct holds *holds, struct batch *batch, usec_t now)
{
    size_t changes = 0;
    batch_foreach(event, batch) {
        for (enum scope scope = 0; holds->trial_count > 0 && scope < SCOPES; scope++) {
            struct hold *hold = find(holds, batch->arena, event, scope);
            if (hold && hold->trial == TRIAL_UNSEEN)
                hold->trial = event->outcome == OUTCOME_SKIPPED ? TRIAL_UNTRIED : TRIAL_PASSED;
        }
        if (event->settling == SETTLING_REFUSED || !(is_going(event) || event->outcome == OUTCOME_SKIPPED))
            changes += impose(holds, batch->arena, event, now);
    }
    return changes + end_trials(holds, batch->exhaustive, now);
}

usec_t holds_next_due(const struct holds *holds)
{
    usec_t due = NEVER;
    for (enum scope scope = 0; scope < SCOPES; scope++)
        holds_foreach(hold, holds, scope)
            due = MIN(due, hold->due);
    return MAX(due, holds->no_trials_until);
}

static void show(char *to, size_t capacity, struct slice bytes)
{
    scoped(char) printable = text_printable((struct slice){ bytes.data, MIN(bytes.size, capacity) });
    text_copy(to, capacity, printable);
}

static void describe(const struct hold *hold, struct held_row *row)
{
    *row = (struct held_row){ .attempts = hold->attempts };
    struct slice topic = { hold->name, hold->scope == SCOPE_ROW ? 0 : hold->name_size };
    if (hold->scope == SCOPE_KEY) {
        topic.size = (size_t)((const char *)rawmemchr(hold->name, ' ') - hold->name);
        show(row->key, sizeof row->key,
             (struct slice){ topic.data + topic.size + 1, hold->name_size - topic.size - 1 });
    }
    show(row->topic, sizeof row->topic, topic);
    show(row->row, sizeof row->row, slice_of(hold->label));
    show(row->reason, sizeof row->reason, slice_of(hold->reason));
}

void holds_report(const struct holds *holds, struct status *status)
{
    status->held = holds->count;
    size_t shown = 0;
    for (enum scope scope = 0; scope < SCOPES; scope++)
        for (const struct hold *hold = holds->in_scope[scope]; hold && shown < HELD_SHOWN;
             hold = hold->hh.next)
            describe(hold, &status->longest_held[shown++]);
}
