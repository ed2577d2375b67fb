#include "inbox/calls.h"

#include <inttypes.h>
#include <sys/param.h>
#include <utlist.h>
#include <xxhash.h>

#include "base/backoff.h"
#include "base/text.h"
#include "inbox/dead_letter.h"
#include "inbox/endpoint.h"

#define LONGEST_WAIT (100 * MILLISECOND)
#define LONGEST_OUTAGE_WAIT (5 * SECOND)
#define TWIN_WAIT (20 * MILLISECOND)

enum call_state {
    CALL_WAITING, /* for its turn, or until it is due */
    CALL_READY,   /* the database has said that it is needed */
    CALL_POSTED,
    CALL_ANSWERED, /* and the database has yet to hear of it */
    CALL_DONE,
};

struct call {
    struct call *prev; /* in its partition */
    struct call *next;
    struct call *next_active;
    const struct fetched *fetched; /* gone after a rebalance */
    uint64_t key_hash;             /* 0 if it has no key */
    enum call_state state;
    struct partition_state *setback; /* NULL until it has failed */
    usec_t due;

    /* While it is active: ready, posted or answered. */
    struct arena *arena;
    struct message message;
    const char *idempotency_key;
    struct post *post;
    struct answer answer;
    usec_t posted_at;
};

struct calls {
    CURLM *multi;
    struct call **queues; /* beside the consumer's intakes */
    size_t queue_count;
    struct call *active; /* in the order of their turns */
    size_t posted;
    size_t stopping; /* calls whose last answer stops the inbox; only they are tried */

    unsigned failures; /* of the endpoint as a whole, in a row */
    usec_t failed_at;
    usec_t resume_at;
    struct error trouble;
};

/* One transaction's work. */
struct plan {
    struct arena *arena;
    struct call **beginning;
    struct message *messages; /* of those */
    size_t count;
    size_t room;
    struct call_ending *endings;
    size_t ending_count;
    usec_t next_due;
};

static bool is_stopping(const struct call *call)
{
    return call->setback && call->setback->kind == FAULT_OUTBOX;
}

static void deactivate(struct calls *calls, struct call *call, enum call_state state)
{
    if (call->state >= CALL_READY && call->state <= CALL_ANSWERED)
        LL_DELETE2(calls->active, call, next_active);
    post_free(take(call->post));
    arena_free(take(call->arena));
    call->state = state;
}

static void finish(struct calls *calls, struct call *call)
{
    deactivate(calls, call, CALL_DONE);
    calls->stopping -= is_stopping(call);
    free(take(call->setback));
}

static bool is_condemned(const struct inbox *inbox, const struct call *call)
{
    return call->setback && call->setback->attempts >= inbox->config->retry.attempts;
}

static void fail(struct inbox *inbox, struct call *call, const struct error *cause)
{
    struct calls *calls = inbox->calls;
    scoped(char) news = text_format("record %d:%" PRId64 " of %s: %s", call->message.record.partition,
                                    call->message.offset, call->message.record.topic.data, cause->message);
    calls->stopping -= is_stopping(call);
    call->setback = call->setback ?: allocate(struct partition_state, 1);
    partition_hold(call->setback, cause, &inbox->config->retry, clock_now(), &inbox->task.seed);
    calls->stopping += is_stopping(call);
    call->due = is_condemned(inbox, call)  ? 0
                : cause->kind == FAULT_ROW ? call->setback->due
                                           : MIN(call->setback->due, clock_now() + LONGEST_OUTAGE_WAIT);
    if (call->setback->failures == 1 && (cause->kind == FAULT_ROW || cause->kind == FAULT_TOPIC))
        log_warn("%s; it will be tried again", news);
    status_note(&inbox->task.status, cause->kind, news, clock_wall());
    inbox->task.status.errors[cause->kind]++;
    inbox->task.status.retries++;
    deactivate(calls, call, CALL_WAITING);
}

/* Calls that were under way together count as one. */
static void note_trouble(struct inbox *inbox, const struct call *call, const struct error *cause)
{
    struct calls *calls = inbox->calls;
    const struct retry_config *retry = &inbox->config->retry;
    if (calls->failures == 0 || strcmp(calls->trouble.message, cause->message) != 0)
        log_line(LEVEL_ERROR, cause->hint, "%s; will keep trying", cause->message);
    calls->trouble = *cause;
    calls->failures += calls->failures == 0 || call->posted_at > calls->failed_at;
    calls->failed_at = clock_now();
    usec_t wait = backoff_delay(retry->initial, MIN(retry->max, LONGEST_OUTAGE_WAIT), calls->failures,
                                &inbox->task.seed);
    calls->resume_at = MAX(calls->resume_at, calls->failed_at + MAX(wait, call->answer.retry_after));
}

static void take_answers(struct inbox *inbox)
{
    struct calls *calls = inbox->calls;
    int count;
    curl_multi_perform(calls->multi, &count);
    for (const CURLMsg *done; (done = curl_multi_info_read(calls->multi, &count));) {
        void *owner;
        struct error cause;
        curl_easy_getinfo(done->easy_handle, CURLINFO_PRIVATE, &owner);
        struct call *call = owner;
        bool is_done = post_judge(call->post, done->data.result, &call->answer, &cause);
        curl_multi_remove_handle(calls->multi, post_handle(call->post));
        calls->posted--;
        call->state = CALL_ANSWERED;
        if (!is_done && cause.kind != FAULT_ROW)
            note_trouble(inbox, call, &cause);
        else if (calls->stopping == (size_t)is_stopping(call))
            calls->failures = 0;
        if (!is_done)
            fail(inbox, call, &cause);
    }
}

static bool may_post(const struct calls *calls, const struct call *call)
{
    return clock_now() >= calls->resume_at && (calls->stopping == 0 || is_stopping(call));
}

static void post_ready(struct inbox *inbox)
{
    struct calls *calls = inbox->calls;
    for (struct call *call = calls->active, *next; call; call = next) {
        next = call->next_active;
        /* What the database said of it would be stale by the end of the trouble. */
        if (call->state == CALL_READY && !may_post(calls, call))
            deactivate(calls, call, CALL_WAITING);
        if (call->state != CALL_READY || calls->posted == inbox->config->concurrency)
            continue;
        curl_easy_setopt(post_handle(call->post), CURLOPT_PRIVATE, call);
        curl_multi_add_handle(calls->multi, post_handle(call->post));
        call->state = CALL_POSTED;
        call->posted_at = clock_now();
        calls->posted++;
    }
    int running;
    curl_multi_perform(calls->multi, &running);
}

/* Gives the number of its calls. */
static size_t extend(struct call **queue, const struct intake *intake)
{
    size_t count;
    struct call *call;
    DL_COUNT(*queue, call, count);
    const struct fetched *fetched = *queue ? (*queue)->prev->fetched->next : intake->first;
    for (; count < intake->ready; count++, fetched = fetched->next) {
        const rd_kafka_message_t *message = fetched->message;
        call = allocate(struct call, 1);
        call->fetched = fetched;
        call->key_hash = message->key ? XXH3_64bits(message->key, message->key_len) | 1 : 0;
        DL_APPEND(*queue, call);
    }
    return count;
}

/* False if it was there. The set has room to spare. */
static bool add_key(uint64_t *set, size_t size, uint64_t hash)
{
    size_t at = hash % size;
    while (set[at] && set[at] != hash)
        at = (at + 1) % size;
    bool is_new = !set[at];
    set[at] = hash;
    return is_new;
}

static void write_letter(struct inbox *inbox, struct call *call, struct arena *arena)
{
    struct message message = message_of(arena, call->fetched->message);
    struct error err;
    if (inbox_dead_letter(inbox, &message, call->setback, call->setback->reason, &err)) {
        finish(inbox->calls, call);
        /* It has no claim, so only the stored place keeps it from being posted again. */
        inbox->next_survey = 0;
        return;
    }
    if (call->due == 0)
        log_error("record %d:%" PRId64 " of %s stays and holds its key: %s; no dead letter: %s",
                  message.record.partition, message.offset, message.record.topic.data, call->setback->reason,
                  err.message);
    call->due = clock_now() + MIN(inbox->config->retry.max, LONGEST_OUTAGE_WAIT);
}

static void take_turn(struct inbox *inbox, struct plan *plan, struct call *call)
{
    if (call->due > clock_now()) {
        plan->next_due = MIN(plan->next_due, call->due);
    } else if (is_condemned(inbox, call)) {
        write_letter(inbox, call, plan->arena);
        plan->next_due = 0;
    } else if (may_post(inbox->calls, call)) {
        struct error cause;
        arena_free(call->arena);
        call->arena = arena_new();
        call->message = message_of(call->arena, call->fetched->message);
        call->message.record = record_copy(call->arena, &call->message.record);
        if (!handler_decode(inbox->handler, call->arena, &call->message, &cause)) {
            fail(inbox, call, &cause);
            return;
        }
        plan->beginning[plan->count] = call;
        plan->messages[plan->count++] = call->message;
    }
}

static void plan_partition(struct inbox *inbox, struct plan *plan, size_t at)
{
    struct call **queue = &inbox->calls->queues[at];
    size_t size = 2 * extend(queue, &inbox->consumer->intakes[at]) + 1;
    uint64_t *busy_keys = arena_array(plan->arena, uint64_t, size);
    for (struct call *call = *queue; call && plan->count < plan->room; call = call->next)
        if (call->state < CALL_ANSWERED && (!call->key_hash || add_key(busy_keys, size, call->key_hash)) &&
            call->state == CALL_WAITING)
            take_turn(inbox, plan, call);
}

/* As many again as can be posted are made ready, so that no slot waits for the database. */
static struct plan plan_endings(const struct inbox *inbox, struct arena *arena)
{
    size_t most = 2 * (size_t)inbox->config->concurrency;
    size_t active = 0;
    for (const struct call *call = inbox->calls->active; call; call = call->next_active)
        active++;
    struct plan plan = { arena, arena_array(arena, struct call *, most),
                         arena_array(arena, struct message, most),
                         .endings = arena_array(arena, struct call_ending, active), .next_due = NEVER };
    for (const struct call *call = inbox->calls->active; call; call = call->next_active)
        if (call->state == CALL_ANSWERED)
            plan.endings[plan.ending_count++] =
                (struct call_ending){ &call->message, call->answer.status, call->answer.body };
    plan.room = most - (active - plan.ending_count);
    return plan;
}

static void finish_answered(struct inbox *inbox)
{
    for (struct call *call = inbox->calls->active, *next; call; call = next) {
        next = call->next_active;
        inbox->task.status.published += call->state == CALL_ANSWERED;
        if (call->state == CALL_ANSWERED)
            finish(inbox->calls, call);
    }
}

static void begin(struct inbox *inbox, struct call *call, struct call_verdict verdict)
{
    struct calls *calls = inbox->calls;
    struct error cause;
    if (!verdict.key && !verdict.fault) {
        inbox->task.status.repeated++;
        finish(calls, call);
        return;
    }
    /* A repeat with no key need not be behind the first. */
    for (const struct call *other = calls->active; verdict.key && other; other = other->next_active)
        if (strcmp(other->idempotency_key, verdict.key) == 0) {
            call->due = clock_now() + TWIN_WAIT;
            return;
        }
    if (verdict.fault)
        error_set(&cause, FAULT_ROW, "%s", verdict.fault);
    if (verdict.fault || !(call->post = post_new(inbox->config, &call->message, verdict.key, &cause))) {
        fail(inbox, call, &cause);
        return;
    }
    call->idempotency_key = arena_copy(call->arena, slice_of(verdict.key)).data;
    call->state = CALL_READY;
    LL_APPEND2(calls->active, call, next_active);
}

/* Passes the records that are done with, and lets the partition's state show its first setback. */
static void advance(struct inbox *inbox, size_t at)
{
    struct call **queue = &inbox->calls->queues[at];
    struct partition_state *state = &inbox->partitions[at];
    size_t count = 0;
    for (; *queue && (*queue)->state == CALL_DONE; count++) {
        struct call *call = *queue;
        DL_DELETE(*queue, call);
        free(call);
    }
    if (count > 0)
        consumer_advance(inbox->consumer, &inbox->consumer->intakes[at], count);
    const struct call *failed = *queue;
    while (failed && !failed->setback)
        failed = failed->next;
    struct partition_state shown = failed ? *failed->setback : (struct partition_state){ 0 };
    shown.failed_ahead = failed ? failed->fetched->message->offset - (*queue)->fetched->message->offset : 0;
    shown.stored_offset = state->stored_offset;
    shown.due = state->due;
    *state = shown;
}

static void await_answers(struct inbox *inbox, usec_t until, bool or_records)
{
    struct curl_waitfd news = { .fd = or_records ? inbox->consumer->news_fd : -1,
                                .events = CURL_WAIT_POLLIN };
    curl_multi_poll(inbox->calls->multi, &news, or_records,
                    (int)howmany(MAX(until - clock_now(), 0), MILLISECOND), NULL);
    take_answers(inbox);
}

static struct calls *calls_new(size_t queue_count)
{
    struct calls *calls = allocate(struct calls, 1);
    calls->multi = must(curl_multi_init());
    calls->queues = allocate(struct call *, queue_count);
    calls->queue_count = queue_count;
    return calls;
}

bool calls_round(struct inbox *inbox, struct error *err)
{
    struct calls *calls = inbox->calls = inbox->calls ?: calls_new(inbox->consumer->intake_count);
    scoped_struct(arena) arena = arena_new();
    take_answers(inbox);
    post_ready(inbox);

    struct plan plan = plan_endings(inbox, arena);
    inbox->next_turn++;
    for (size_t i = 0; i < calls->queue_count; i++)
        plan_partition(inbox, &plan, (inbox->next_turn + i) % calls->queue_count);
    struct call_verdict *verdicts = arena_array(arena, struct call_verdict, plan.count);
    bool has_work = plan.count + plan.ending_count > 0;
    if (has_work ? !handler_record_calls(inbox->handler, arena, plan.endings, plan.ending_count,
                                         plan.messages, plan.count, verdicts, err)
                 : !pg_keep_alive(inbox->handler->pg, err))
        return false;
    finish_answered(inbox);
    for (size_t i = 0; i < plan.count; i++)
        begin(inbox, plan.beginning[i], verdicts[i]);
    bool is_idle = true;
    for (size_t at = 0; at < calls->queue_count; at++) {
        advance(inbox, at);
        is_idle &= !calls->queues[at];
    }
    calls->failures = is_idle ? 0 : calls->failures;
    post_ready(inbox);

    usec_t now = clock_now();
    bool wants_records = calls->posted < inbox->config->concurrency;
    usec_t until =
        has_work || (wants_records && inbox->consumer->has_more)
            ? 0
            : MIN(MIN(plan.next_due, calls->resume_at > now ? calls->resume_at : NEVER), now + LONGEST_WAIT);
    inbox->task.wake = (struct wake){ calls->posted > 0 ? 0 : until, inbox->consumer->news_fd };
    if (calls->posted > 0)
        await_answers(inbox, until, wants_records);
    return true;
}

void calls_end(struct inbox *inbox)
{
    struct calls *calls = inbox->calls;
    if (!calls)
        return;
    struct error unimportant;
    scoped_struct(arena) arena = arena_new();
    usec_t give_up = clock_now() + MIN(inbox->config->claim_timeout / 4, 5 * SECOND);
    while (inbox->handler && calls->posted > 0 && clock_now() < give_up)
        await_answers(inbox, give_up, false);
    struct plan plan = plan_endings(inbox, arena);
    if (inbox->handler && plan.ending_count > 0 &&
        handler_record_calls(inbox->handler, arena, plan.endings, plan.ending_count, NULL, 0, NULL,
                             &unimportant))
        finish_answered(inbox);

    array_foreach(queue, calls->queues, calls->queue_count)
        for (struct call *call = *queue, *next; call; call = next) {
            next = call->next;
            if (call->state == CALL_POSTED)
                curl_multi_remove_handle(calls->multi, post_handle(call->post));
            finish(calls, call);
            free(call);
        }
    curl_multi_cleanup(calls->multi);
    free((void *)calls->queues);
    free(take(inbox->calls));
}

const struct error *calls_trouble(const struct inbox *inbox)
{
    return inbox->calls && inbox->calls->failures > 0 ? &inbox->calls->trouble : NULL;
}

bool calls_replay(struct handler *handler, const struct message *letter, struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    struct message message = *letter;
    struct call_verdict verdict;
    if (!handler_decode(handler, arena, &message, err) ||
        !handler_record_calls(handler, arena, NULL, 0, &message, 1, &verdict, err))
        return false;
    if (!verdict.key)
        return !verdict.fault || error_set(err, FAULT_ROW, "%s", verdict.fault);
    scoped_struct(post) post = post_new(handler->inbox, &message, verdict.key, err);
    struct answer answer;
    if (!post || !post_judge(post, curl_easy_perform(post_handle(post)), &answer, err))
        return false;
    bool was_slow = pg_may_have_been_dropped(handler->pg);
    scoped_struct(handler) fresh = was_slow ? handler_open(handler->inbox, NULL, err) : NULL;
    struct call_ending ending = { &message, answer.status, answer.body };
    if (fresh)
        fresh->is_replaying = true;
    return (fresh || !was_slow) &&
           handler_record_calls(fresh ?: handler, arena, &ending, 1, NULL, 0, NULL, err);
}
