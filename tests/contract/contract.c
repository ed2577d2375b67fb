#include "contract.h"

#include <stdio.h>
#include <unistd.h>

#include "base/text.h"
#include "config/sources.h"

#define PATIENCE MINUTE

static const struct subject *subject;
static struct source *source;
static struct batch *batch;
static bool is_claiming;
static struct error err;

#define expect(condition) ((condition) ? (void)0 : breach(__func__, __LINE__, #condition))

/* A source may need time to read, and calls to do so in. */
#define eventually(condition)                                                 \
    for (usec_t deadline = clock_now() + PATIENCE; !(condition); pass_time()) \
    expect(clock_now() < deadline)

static _Noreturn void breach(const char *clause, int line, const char *condition)
{
    fprintf(stderr, "contract.c:%d: %s: expected %s (last error: %s)\n", line, clause, condition,
            err.message);
    _exit(EXIT_FAILURE);
}

static void end_claim(void)
{
    if (is_claiming)
        source->abandon(source);
    is_claiming = false;
}

static void pass_time(void)
{
    end_claim();
    struct source_news news = { .fd = -1 };
    expect(source->tick(source, &err) && source->listen(source, &news, &err));
    stop_wait(NULL, -1, 0, clock_now() + 10 * MILLISECOND);
}

static struct source *open_source(void)
{
    struct source *opened = source_kind_of(subject->config)->open(subject->config, 0, NULL, &err);
    expect(opened);
    return opened;
}

static bool owns(struct source *candidate)
{
    bool owned;
    expect(candidate->own(candidate, &owned, &err));
    return owned;
}

static void reopen(void)
{
    end_claim();
    scoped_struct(arena) arena = arena_new();
    struct stored_position stored = { 0 };
    if (source && source->position)
        stored.value = source->position(source, arena, (struct slices){ 0 });
    source_free(source);
    source = open_source();
    eventually(owns(source));
    expect(!source->place || source->place(source, stored, &err));
}

/* Whether the claim brings just these ids, each followed by a space. */
static bool claims(struct claim claim, const char *ids)
{
    end_claim();
    batch_free(batch);
    batch = batch_new();
    expect(owns(source) && source->claim(source, &claim, batch, &err));
    is_claiming = true;
    const char *found = "";
    batch_foreach(event, batch)
        found = arena_format(batch->arena, "%s%s ", found, event->label.data);
    return strcmp(found, ids) == 0;
}

static bool offers(const char *ids)
{
    return claims((struct claim){ 0 }, ids);
}

static bool is_any(const struct event *event)
{
    return event;
}

static void lock_all(void)
{
    expect(source->lock(source, batch, batch_select(batch, is_any), &err));
}

static struct settlements first_rows(size_t count)
{
    lock_all();
    struct settlements list = { arena_array(batch->arena, struct settlement, count), count };
    for (size_t i = 0; i < count; i++) {
        expect(batch->events[i].locked);
        list.items[i].event = &batch->events[i];
        list.items[i].dead_error = batch->events[i].flaw ? "bad" : NULL;
    }
    return list;
}

static void settle(size_t count)
{
    struct settlements list = first_rows(count);
    expect(source->settle(source, batch, list, &err));
    is_claiming = false;
    array_foreach(each, list.items, list.count)
        expect(each->is_done);
}

static bool exists(struct row_ref ref)
{
    bool found = false;
    end_claim();
    expect(
        source->verify(source, (struct slices){ (struct slice[]){ row_ref_bytes(&ref) }, 1 }, &found, &err));
    return found;
}

static bool has_same_ref(const struct event *a, const struct event *b)
{
    return slice_equal(row_ref_bytes(&a->ref), row_ref_bytes(&b->ref));
}

static struct slices just(struct slice *name)
{
    return (struct slices){ name, 1 };
}

static void rows_come_in_order_up_to_the_batch_size(void)
{
    /* The first may come by another way, such as a backfill. */
    subject->insert("orders", 0, false);
    eventually(offers("1 "));
    settle(1);
    for (int key = 0; key < 6; key++)
        subject->insert(key < 4 ? "orders" : "payments", key % 2, false);
    eventually(offers("2 3 4 5 6 ") && !batch->exhaustive);
    expect(slice_equal(batch->events[1].record.key, slice_of("1")));
    expect(slice_equal(batch->events[4].record.topic, slice_of("payments")));
}

static void a_row_keeps_its_own_ref_and_identity(void)
{
    struct event before = batch->events[0];
    expect(!has_same_ref(&before, &batch->events[2]) &&
           before.print.identity != batch->events[2].print.identity);
    reopen();
    eventually(offers("2 3 4 5 6 "));
    expect(has_same_ref(&before, batch->events) && before.print.identity == batch->events->print.identity);
}

static void claims_leave_out_what_is_held(void)
{
    struct row_ref ref = batch->events[0].ref;
    struct slice row = row_ref_bytes(&ref);
    struct slice topic = slice_of("orders");
    struct slice key = slice_of("orders 0");
    eventually(claims((struct claim){ .topics = just(&topic) }, "6 7 ") && batch->exhaustive);
    eventually(claims((struct claim){ .keys = just(&key) }, "3 5 6 7 "));
    eventually(claims((struct claim){ .rows = just(&row) }, "3 4 5 6 7 "));
    eventually(claims((struct claim){ .keys = just(&key), .trial_rows = just(&row) }, "2 3 5 6 7 "));
}

static void only_settled_rows_stay_away(void)
{
    eventually(offers("2 3 4 5 6 "));
    struct row_ref settled = batch->events[0].ref;
    struct row_ref left = batch->events[3].ref;
    settle(3);
    expect(offers("5 6 7 "));
    reopen();
    eventually(offers("5 6 7 "));
    expect(exists(left));
    eventually(!exists(settled));
    eventually(offers("5 6 7 "));
    settle(3);
}

static void a_bad_row_comes_in_its_place_with_its_key(void)
{
    subject->insert("orders", 1, true);
    subject->insert("orders", 1, false);
    eventually(offers("8 9 "));
    struct event *bad = batch->events;
    expect(bad->flaw == FLAW_BAD && bad->reason && bad->uncomputable && event_is_sound(bad + 1));
    expect(slice_equal(bad->record.key, slice_of("1")) && slice_equal(bad->record.topic, slice_of("orders")));
    lock_all();
    struct slice whole;
    expect(source->whole_row(source, batch, bad, &whole, &err) && whole.size > 0);
    settle(2);
}

static void there_is_one_owner(void)
{
    struct source *second = open_source();
    expect(!owns(second) && owns(source));
    source_free(source);
    source = second;
    eventually(owns(source));
}

static void a_locked_row_is_never_skipped(void)
{
    subject->insert("orders", 0, false);
    subject->insert("orders", 0, false);
    subject->hold_lock(10, true);
    eventually(!offers(""));
    expect(offers("10 11 "));
    lock_all();
    expect(!batch->events[0].locked && batch->events[1].locked);
    end_claim();
    subject->hold_lock(10, false);
}

static void an_update_makes_another_version_of_the_same_row(void)
{
    expect(claims((struct claim){ .unlocked = true }, "10 11 "));
    struct event before = batch->events[0];
    subject->update(10);
    lock_all();
    expect(!batch->events[0].locked && !exists(before.ref) && offers("10 11 "));
    struct fingerprint print = batch->events->print;
    expect(print.identity != before.print.identity && print.id == before.print.id);
    expect(print.content == before.print.content && print.mapping == before.print.mapping);
}

static void a_rewrite_changes_refs_and_no_identity(void)
{
    struct event before = batch->events[1];
    end_claim();
    subject->rewrite();
    expect(!exists(before.ref) && offers("10 11 ") &&
           batch->events[1].print.identity == before.print.identity);
}

static void it_tells_whether_a_claim_has_committed(void)
{
    for (int commits = 0; commits < 2; commits++) {
        uint64_t xid;
        bool has_committed;
        expect(offers("10 11 ") && source->prepare_settle(source, batch, first_rows(2), &xid, &err));
        if (commits)
            settle(2);
        end_claim();
        expect(source->has_committed(source, xid, &has_committed, &err) && has_committed == commits);
    }
}

void contract_check(const struct subject *given)
{
    subject = given;
    reopen();
    rows_come_in_order_up_to_the_batch_size();
    a_row_keeps_its_own_ref_and_identity();
    claims_leave_out_what_is_held();
    only_settled_rows_stay_away();
    a_bad_row_comes_in_its_place_with_its_key();
    there_is_one_owner();
    if (subject->hold_lock) {
        a_locked_row_is_never_skipped();
        an_update_makes_another_version_of_the_same_row();
        a_rewrite_changes_refs_and_no_identity();
        it_tells_whether_a_claim_has_committed();
    }
    end_claim();
    source_free(source);
    batch_free(batch);
}
