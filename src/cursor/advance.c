/* Moves the cursor over the rows that follow it, and over missing ids once nobody can commit them. */
#include <inttypes.h>
#include <sys/param.h>

#include "base/text.h"
#include "cursor/cursor.h"
#include "observe/log.h"

#define FULL_SCAN_INTERVAL SECOND
#define WORTH_NAMING (100 * MILLISECOND)

enum {
    SMALLEST_SCAN = 64,
    LARGEST_SCAN = 32768,
    SCAN_GROWTH = 8,
    GAPS_IN_EVERY_SCAN = 256,
};

void window_insert(struct cursor *cursor, struct ids ids)
{
    if (ids.count == 0)
        return;
    size_t old = cursor->window_count;
    size_t to = cursor->window_count += ids.count;
    struct unsent_row *rows = cursor->window = must(reallocarray(cursor->window, to, sizeof *rows));
    for (size_t left = ids.count; left > 0;)
        rows[--to] = old > 0 && rows[old - 1].id > ids.items[left - 1]
                         ? rows[--old]
                         : (struct unsent_row){ .id = ids.items[--left] };
}

static bool check_unique(struct ids ids, struct error *err)
{
    for (size_t i = 1; i < ids.count; i++)
        if (ids.items[i] <= ids.items[i - 1]) {
            error_set(err, FAULT_OUTBOX, "two rows have the id %" PRId64, ids.items[i]);
            return error_hint(err, "a cursor needs ids that are unique: give one of them a new id");
        }
    return true;
}

/* Those of the rows ahead that have no id missing before them which might still come. */
static struct ids passable(const struct cursor *cursor, const struct scan *scan, bool may_lose_commits)
{
    struct ids ids = { scan->ahead.items, 0 };
    /* The next scan brings more late rows, which come first. */
    if (scan->late.count == scan->limit)
        return ids;
    size_t most = MIN(scan->ahead.count, MAX_UNSENT - cursor->window_count - scan->late.count);
    for (int64_t last = scan->after; ids.count < most; last = ids.items[ids.count++]) {
        int64_t id = ids.items[ids.count];
        if (id > cursor->passable_to && (may_lose_commits || id - 1 > MAX(last, cursor->passable_to)))
            break;
    }
    return ids;
}

/* Both are of one snapshot: if the old witness stands in it, the new one is of the same history. */
static bool renew_witness(struct cursor *cursor, int64_t read_to, bool has_late_rows, struct error *err)
{
    struct cursor_position *position = &cursor->position;
    struct witness before = position->witness;
    struct witness found[2];
    if (!log_table_witnesses(cursor->table, (int64_t[]){ position->read_to, read_to }, found, err) ||
        !witness_confirm(&position->witness, found[0], position->read_to, position->gaps, err))
        return false;
    if (read_to != position->read_to || has_late_rows)
        position->witness = found[1];
    cursor->source.moves += memcmp(&before, &position->witness, sizeof before) != 0;
    return true;
}

static void report_late(struct cursor *cursor, struct ids late)
{
    cursor->source.late_rows += late.count;
    cursor->late_row_at = clock_now();
    if (cursor->only_looks || clock_now() < cursor->next_late_report)
        return;
    cursor->next_late_report = clock_now() + 10 * SECOND;
    log_warn("row %" PRId64
             "%s turned up behind the cursor, and will be sent late: an id was drawn in an earlier "
             "transaction, or picked by hand",
             late.items[0], late.count > 1 ? " and others" : "");
}

static struct ids without(struct ids ids, struct ids unwanted)
{
    size_t kept = 0;
    size_t at = 0;
    array_foreach(id, ids.items, ids.count) {
        while (at < unwanted.count && unwanted.items[at] < *id)
            at++;
        if (at == unwanted.count || unwanted.items[at] != *id)
            ids.items[kept++] = *id;
    }
    return (struct ids){ ids.items, kept };
}

static void pass(struct cursor *cursor, const struct scan *scan, struct ids ahead)
{
    struct cursor_position *position = &cursor->position;
    ranges_remove(&position->gaps, scan->late.items, scan->late.count);
    array_foreach(id, ahead.items, ahead.count) {
        if (*id - 1 > position->read_to)
            ranges_append(&position->gaps, (struct range){ position->read_to + 1, *id - 1 });
        position->read_to = *id;
    }
    ranges_trim(&position->gaps, MAX_GAPS);

    struct ids late = without(scan->late, scan->unwanted);
    if (late.count > 0)
        report_late(cursor, late);
    window_insert(cursor, late);
    window_insert(cursor, without(ahead, scan->unwanted));
    cursor->source.moves += scan->late.count + ahead.count;
}

static void stop_waiting(struct cursor *cursor)
{
    cursor->waiting_since = cursor->named_at = 0;
    cursor->source.waits_for = NULL;
}

static bool name_writer(struct cursor *cursor, struct error *err)
{
    if (clock_now() < MAX(cursor->waiting_since + WORTH_NAMING, cursor->named_at + SECOND))
        return true;
    char name[160];
    if (!log_table_name_holder(cursor->table, cursor->horizon.awaited, name, sizeof name, err))
        return false;
    cursor->named_at = clock_now();
    snprintf(cursor->waits_for, sizeof cursor->waits_for,
             "the cursor waits for %s, which may still commit id %" PRId64, name,
             cursor->position.read_to + 1);
    cursor->source.waits_for = cursor->waits_for;
    return true;
}

/* A row that a crash takes back would have been sent, and its id would go to another. */
static bool await_flush(struct cursor *cursor, struct error *err)
{
    if (cursor->flushing_to <= cursor->passable_to)
        cursor->flushing_to = cursor->horizon.final_to;
    bool has_flushed = false;
    if (cursor->flushing_to > cursor->passable_to && !log_table_has_flushed(cursor->table, &has_flushed, err))
        return false;
    if (has_flushed)
        cursor->passable_to = cursor->flushing_to;
    return true;
}

static bool await_writers(struct cursor *cursor, struct arena *arena, int64_t highest, bool may_lose_commits,
                          struct error *err)
{
    struct holders holders;
    if (!log_table_holders(cursor->table, arena, &holders, err))
        return false;
    if (horizon_update(&cursor->horizon, highest, holders))
        stop_waiting(cursor);
    cursor->waiting_since = cursor->waiting_since ?: clock_now();
    int64_t before = cursor->passable_to;
    if (!may_lose_commits)
        cursor->passable_to = cursor->horizon.final_to;
    else if (!await_flush(cursor, err))
        return false;
    cursor->is_at_end = cursor->passable_to == before;
    return cursor->horizon.awaited.count == 0 || name_writer(cursor, err);
}

static struct scan plan_scan(const struct cursor *cursor, bool is_full)
{
    struct ranges gaps = cursor->position.gaps;
    size_t count = is_full ? gaps.count : MIN(gaps.count, GAPS_IN_EVERY_SCAN);
    return (struct scan){
        .after = cursor->position.read_to,
        .limit = MIN(MAX(cursor->scan_limit, SMALLEST_SCAN), MAX_UNSENT - cursor->window_count),
        .gaps = { count > 0 ? gaps.items + gaps.count - count : NULL, count },
        .always_in_gaps = is_full || (cursor->late_row_at && clock_now() - cursor->late_row_at < MINUTE),
    };
}

bool cursor_advance(struct cursor *cursor, struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    bool is_full = clock_now() >= cursor->next_full_scan;
    struct scan scan = plan_scan(cursor, is_full);
    bool may_lose_commits = false;
    if (!log_table_scan(cursor->table, arena, &scan, err) || !check_unique(scan.late, err) ||
        !check_unique(scan.ahead, err) ||
        (scan.ahead.count > 0 && !log_table_may_lose_commits(cursor->table, &may_lose_commits, err)))
        return false;

    struct ids ahead = passable(cursor, &scan, may_lose_commits);
    int64_t read_to = ahead.count > 0 ? ahead.items[ahead.count - 1] : scan.after;
    if ((is_full || ahead.count + scan.late.count > 0) &&
        !renew_witness(cursor, read_to, scan.late.count > 0, err))
        return false;
    pass(cursor, &scan, ahead);
    cursor->scan_limit = MIN((ahead.count + scan.late.count) * SCAN_GROWTH, LARGEST_SCAN);
    bool is_cut_short = scan.late.count == scan.limit || ahead.count + scan.late.count >= scan.limit;
    if (is_full && scan.late.count < MAX(scan.limit, 1))
        cursor->next_full_scan = clock_now() + FULL_SCAN_INTERVAL;

    if (ahead.count < scan.ahead.count && !is_cut_short)
        return await_writers(cursor, arena, scan.highest, may_lose_commits, err);
    stop_waiting(cursor);
    cursor->is_at_end = !is_cut_short || scan.limit == 0;
    if (scan.limit == 0)
        cursor->source.waits_for = "held rows fill the cursor's read-ahead";
    return true;
}
