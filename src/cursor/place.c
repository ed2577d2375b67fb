/* Where a cursor begins: at its stored position, or where it is told to. */
#include <errno.h>
#include <inttypes.h>
#include <sys/param.h>

#include "cursor/backlog.h"
#include "observe/log.h"

#define SET_HINT "name the first row to send: outboxd cursor set ID (or beginning, or end)"

static bool read_id(const char *text, int64_t *id)
{
    char *end;
    errno = 0;
    *id = strtoll(text, &end, 10);
    return end > text && !*end && !errno && *id > NO_ID;
}

bool start_is_well_formed(const char *start)
{
    return strcmp(start, "beginning") == 0 || strcmp(start, "end") == 0 || read_id(start, &(int64_t){ 0 });
}

static bool take_up(struct cursor *cursor, struct arena *arena, struct slice stored, struct error *err)
{
    struct cursor_position *position = &cursor->position;
    if (!position_read(arena, stored, position, err))
        return false;
    if (strcmp(position->table, cursor->table->name) != 0) {
        error_set(err, FAULT_OUTBOX, "topic \"%s\" has the position of table %s, and this is %s",
                  cursor->config->cursor.topic, position->table, cursor->table->name);
        return error_hint(
            err, "give this outbox a `cursor.topic` of its own; or if the table was renamed, " SET_HINT);
    }
    struct ids unsent = { arena_array(arena, int64_t, MAX_UNSENT), 0 };
    array_foreach(range, position->unsent.items, position->unsent.count)
        for (int64_t id = range->first; id <= range->last; id++)
            unsent.items[unsent.count++] = id;
    window_insert(cursor, unsent);
    ranges_clear(&position->unsent);

    struct witness found[2];
    return log_table_witnesses(cursor->table, (int64_t[]){ position->read_to, position->read_to }, found,
                               err) &&
           witness_confirm(&position->witness, found[0], position->read_to, position->gaps, err);
}

/* A transaction that is open now may commit an id just below the start. */
static bool note_last_gaps(struct cursor *cursor, struct arena *arena, int64_t lowest, struct error *err)
{
    struct cursor_position *position = &cursor->position;
    uint64_t span = MIN((uint64_t)position->read_to - (uint64_t)(lowest - 1), 2 * MAX_GAPS);
    struct scan scan = { .after = position->read_to - (int64_t)span, .limit = span };
    if (span == 0 || !log_table_scan(cursor->table, arena, &scan, err))
        return span == 0;
    ranges_append(&position->gaps, (struct range){ scan.after + 1, position->read_to });
    ranges_remove(&position->gaps, scan.ahead.items, scan.ahead.count);
    return true;
}

static bool begin_at(struct cursor *cursor, struct arena *arena, const char *start, const struct scan *ends,
                     struct error *err)
{
    struct cursor_position *position = &cursor->position;
    int64_t lowest =
        MAX(MIN(cursor->table->first_id, ends->ahead.count > 0 ? *ends->ahead.items : INT64_MAX), NO_ID + 1);
    int64_t end = MAX(ends->highest, lowest - 1);
    int64_t first = lowest;
    if (strcmp(start, "end") == 0) {
        position->read_to = end;
    } else if (!read_id(start, &first) || first <= lowest) {
        position->read_to = lowest - 1;
    } else if (first - 1 <= end) {
        position->read_to = first - 1;
    } else {
        error_set(err, FAULT_OUTBOX,
                  "the cursor cannot start at %" PRId64 ", since the table's ids end at %" PRId64, first,
                  end);
        return error_hint(err, "to send only the rows that are still to come, use `end`");
    }
    struct witness found[2];
    if (!note_last_gaps(cursor, arena, lowest, err) ||
        !log_table_witnesses(cursor->table, (int64_t[]){ position->read_to, position->read_to }, found, err))
        return false;
    position->witness = found[0];
    cursor->source.moves++;
    return true;
}

static bool begin(struct cursor *cursor, struct arena *arena, struct stored_position stored,
                  struct error *err)
{
    const struct cursor_config *config = &cursor->config->cursor;
    if (stored.is_lost && !stored.replacement) {
        error_set(err, FAULT_OUTBOX, "topic \"%s\" has lost the cursor's position", config->topic);
        return error_hint(err, SET_HINT);
    }
    struct scan ends = { .after = NO_ID, .limit = 1 };
    if (!log_table_scan(cursor->table, arena, &ends, err))
        return false;
    const char *start = stored.replacement ?: config->start.text;
    if (!start && ends.ahead.count > 0) {
        error_set(err, FAULT_OUTBOX, "the table has rows, and topic \"%s\" has no position", config->topic);
        return error_hint(err, "on a first run, add `cursor: {start: beginning}` (or end, or an id); if the "
                               "position was lost, " SET_HINT);
    }
    if (!begin_at(cursor, arena, start ?: "beginning", &ends, err))
        return false;
    if (ends.ahead.count > 0 && !stored.replacement && !cursor->only_looks && !cursor->config->paused)
        log_warn("topic \"%s\" has no position, so the cursor starts at id %" PRId64
                 ", as `cursor.start: %s` says",
                 config->topic, cursor->position.read_to + 1, start);
    return true;
}

bool cursor_place(struct source *source, struct stored_position stored, struct error *err)
{
    struct cursor *cursor = cursor_of(source);
    scoped_struct(arena) arena = arena_new();
    position_clear(&cursor->position);
    horizon_clear(&cursor->horizon);
    cursor->passable_to = cursor->flushing_to = NO_ID;
    cursor->window_count = 0;
    cursor->next_full_scan = 0;
    cursor->is_placed = stored.value.data && !stored.replacement ? take_up(cursor, arena, stored.value, err)
                                                                 : begin(cursor, arena, stored, err);
    cursor->position.table = NULL;
    if (cursor->is_placed && !cursor->only_looks)
        progress_post(cursor->config, cursor_progress(cursor));
    return cursor->is_placed;
}
