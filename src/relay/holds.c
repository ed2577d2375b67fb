#include "relay/holds.h"

#include <assert.h>
#include <sys/param.h>
#include <uthash.h>

#include "base/backoff.h"
#include "base/text.h"
#include "base/topic.h"

enum {
    MAX_NAME_BYTES = 8 << 20,
    TRIALS_THAT_SPEAK_FOR_ALL = 16,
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
    enum wait wait;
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
    bool has_changed;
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

/* `waits` has a bit for each that ends. */
static void release_many(struct holds *holds, unsigned waits)
{
    holds->trial_count = 0;
    for (enum scope scope = 0; scope < SCOPES; scope++)
        holds_foreach(hold, holds, scope)
            if (waits & 1U << hold->wait)
                release(holds, hold);
}

void holds_release_kafka(struct holds *holds)
{
    release_many(holds, 1U << WAIT_TOPIC | 1U << WAIT_PARTITION | 1U << WAIT_ANSWER);
}

void holds_release_all(struct holds *holds)
{
    release_many(holds, ~0U);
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

bool holds_is_ordered(const struct holds *holds, const struct event *event)
{
    return holds->config->ordering == ORDERING_KEY && event->record.key.data &&
           (event_is_sound(event) || topic_name_is_legal(event->record.topic));
}

/* Null when the event has no name in that scope. */
static struct slice name_of(const struct holds *holds, struct arena *arena, const struct event *event,
                            enum scope scope)
{
    const struct record *record = &event->record;
    if (scope != SCOPE_KEY)
        return scope == SCOPE_TOPIC ? record->topic : row_ref_bytes(&event->ref);
    if (!holds_is_ordered(holds, event))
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

struct claim holds_plan(struct holds *holds, struct arena *arena, bool with_trials, usec_t now)
{
    holds->claim_number++;
    holds->planned_at = now;
    holds->has_changed = false;
    choose_trials(holds, arena, with_trials ? now : INT64_MIN);
    return (struct claim){
        .topics = names_in(holds, arena, SCOPE_TOPIC, TRIAL_NONE),
        .keys = names_in(holds, arena, SCOPE_KEY, TRIAL_NONE),
        .rows = names_in(holds, arena, SCOPE_ROW, TRIAL_NONE),
        .trial_rows = names_in(holds, arena, SCOPE_ROW, TRIAL_UNSEEN),
        .unlocked = holds->trial_count > 0 || is_full(holds),
    };
}

static bool is_about(const struct hold *hold, const struct event *event)
{
    return hold && slice_equal(row_ref_bytes(&hold->ref), row_ref_bytes(&event->ref));
}

struct hold_match holds_match(const struct holds *holds, struct arena *arena, const struct event *event)
{
    if (holds->trial_count == 0)
        return (struct hold_match){ 0 };
    const struct hold *on_key = find(holds, arena, event, SCOPE_KEY);
    const struct hold *on_topic = find(holds, arena, event, SCOPE_TOPIC);
    const struct hold *own = on_key ?: find(holds, arena, event, SCOPE_ROW);
    return (struct hold_match){
        .is_held =
            (on_key && !on_key->trial) || (on_topic && !on_topic->trial && holds_is_ordered(holds, event)),
        .key_on_trial = on_key != NULL,
        .has_failed = own && own->wait == WAIT_RETRY,
        .attempts = is_about(own, event) ? own->attempts : 0,
    };
}

void holds_meet(struct holds *holds, struct arena *arena, const struct event *event, bool was_tried)
{
    for (enum scope scope = 0; holds->trial_count > 0 && scope < SCOPES; scope++) {
        struct hold *hold = find(holds, arena, event, scope);
        if (hold && hold->trial)
            hold->trial = MAX(hold->trial, was_tried ? TRIAL_PASSED : TRIAL_UNTRIED);
    }
}

static void set_due(struct holds *holds, struct hold *hold, usec_t now)
{
    /* What is cheap to try again and not the row's fault is tried often, whatever retry.max allows. */
    static const usec_t longest[WAITS] = { [WAIT_LOCK] = SECOND,
                                           [WAIT_TOPIC] = 2 * SECOND,
                                           [WAIT_PARTITION] = 2 * SECOND,
                                           [WAIT_SCHEMA] = 2 * SECOND,
                                           [WAIT_ANSWER] = 2 * SECOND };
    const struct retry_config *retry = &holds->config->retry;
    /* Bad rows that fail together share their jitter, so that their dead letters keep their order. */
    unsigned shared = (unsigned)holds->planned_at;
    hold->trial = TRIAL_NONE;
    hold->due = now + backoff_delay(retry->initial, MIN(longest[hold->wait] ?: NEVER, retry->max),
                                    hold->failures, hold->wait == WAIT_RETRY ? &shared : &holds->seed);
}

static struct hold *add(struct holds *holds, struct slice name, enum scope scope)
{
    assert(name.data);
    struct hold *hold = must(calloc(1, sizeof *hold + name.size));
    *hold = (struct hold){ .scope = scope, .name_size = name.size };
    memcpy(hold->name, name.data, name.size);
    HASH_ADD_KEYPTR(hh, holds->in_scope[scope], hold->name, name.size, hold);
    holds->count++;
    holds->name_bytes += name.size;
    return hold;
}

bool holds_impose(struct holds *holds, struct arena *arena, struct hold_request request, usec_t now)
{
    const struct event *event = request.event;
    enum scope scope = request.wait == WAIT_TOPIC                                ? SCOPE_TOPIC
                       : holds_is_ordered(holds, event) && !request.is_confirmed ? SCOPE_KEY
                                                                                 : SCOPE_ROW;
    struct hold *hold = find(holds, arena, event, scope);
    if (hold ? hold->judged_in == holds->claim_number : is_full(holds))
        return false;
    hold = hold ?: add(holds, name_of(holds, arena, event, scope), scope);
    if (scope != SCOPE_TOPIC && !is_about(hold, event))
        hold->failures = hold->attempts = 0;

    bool is_news = hold->failures++ == 0 || strcmp(hold->reason, request.reason) != 0;
    free(hold->reason);
    free(hold->label);
    hold->reason = must(strdup(request.reason));
    hold->label = must(strndup(event->label.data ?: "", sizeof(struct held_row){ 0 }.row));
    hold->attempts = MAX(hold->attempts, request.attempts);
    hold->wait = request.wait;
    hold->ref = event->ref;
    hold->judged_in = holds->claim_number;
    holds->has_changed = true;
    set_due(holds, hold, now);
    return is_news;
}

/* When most of many trials pass, whatever they waited for is over for the rest as well. */
static unsigned waits_that_are_over(const struct holds *holds)
{
    size_t passed[WAITS] = { 0 };
    size_t seen = 0; /* a small claim has no room for them all */
    array_foreach(hold, holds->trials, holds->trial_count) {
        passed[(*hold)->wait] += (*hold)->trial == TRIAL_PASSED;
        seen += (*hold)->trial != TRIAL_UNSEEN;
    }
    unsigned waits = 0;
    for (enum wait wait = WAIT_LOCK; wait < WAITS; wait++)
        if (passed[wait] >= TRIALS_THAT_SPEAK_FOR_ALL && passed[wait] * 2 > seen)
            waits |= 1U << wait;
    return waits;
}

void holds_cancel_trials(struct holds *holds)
{
    holds->trial_count = 0;
}

bool holds_end_trials(struct holds *holds, bool exhaustive, usec_t now)
{
    if (holds->trial_count == 0)
        return holds->has_changed;
    unsigned over = waits_that_are_over(holds);
    bool any_seen = false;
    array_foreach(hold, holds->trials, holds->trial_count)
        any_seen |= (*hold)->trial != TRIAL_UNSEEN;
    array_foreach(each, holds->trials, holds->trial_count) {
        struct hold *hold = *each;
        /* One that was crowded out by other trials stays due. */
        if (hold->trial == TRIAL_PASSED || (hold->trial == TRIAL_UNSEEN && (exhaustive || !any_seen))) {
            release(holds, hold);
            holds->has_changed = true;
        } else if (hold->trial == TRIAL_UNTRIED) {
            set_due(holds, hold, now);
        }
    }
    /* Trials get at most half of the time. */
    holds->no_trials_until = now + (now - holds->planned_at) + 1;
    holds->trial_count = 0;
    if (over)
        release_many(holds, over);
    return holds->has_changed;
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
