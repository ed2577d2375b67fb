/* The same table as a cursor sees it: rows that stay, and writers that hold the sequence's lock. */
#include "cursor/log_table.h"

#include <stdio.h>
#include <sys/param.h>

#include "simulation.h"

struct open_table {
    struct log_table table;
    struct source *session;
};

static struct writer_lock {
    size_t number;
    usec_t prepared_at; /* when it gets another name */
    usec_t ends_at;
} * writers;
static size_t writer_count;
static struct row **rows; /* by id; NULL for one that was drawn and not used */
static size_t id_count = 1;
static bool commits_asynchronously;

void log_add_row(struct row *row)
{
    if (!rows) {
        id_count = 0;
        commits_asynchronously = roll(8) == 0;
    }
    while (id_count <= row->id)
        *array_push(rows, id_count) = NULL;
    rows[row->id] = row;
}

void log_add_writer(usec_t ends_at, usec_t prepared_at)
{
    static size_t number;
    static size_t capacity;
    size_t kept = 0;
    array_foreach(writer, writers, writer_count)
        if (writer->ends_at > now)
            writers[kept++] = *writer;
    if (kept == capacity)
        (void)array_push(writers, capacity);
    writers[kept] = (struct writer_lock){ ++number, prepared_at, ends_at };
    writer_count = kept + 1;
}

static struct row *visible(int64_t id)
{
    struct row *row = id > 0 && id < (int64_t)id_count ? rows[id] : NULL;
    return row && now >= row->commits_at && !row->is_deleted ? row : NULL;
}

static int64_t newest_up_to(int64_t id)
{
    for (id = MIN(id, (int64_t)id_count); id > 0; id--)
        if (visible(id))
            return id;
    return NO_ID;
}

static struct source *session_of(const struct log_table *log)
{
    return ((const struct open_table *)log)->session;
}

static bool round_trip(struct log_table *log, struct error *err)
{
    return session_of(log)->verify(session_of(log), (struct slices){ 0 }, NULL, err);
}

struct log_table *log_table_open(const struct outbox_config *config, const struct stop *stop,
                                 struct error *err)
{
    struct source *session = table_open(config, 0, stop, err);
    if (!session)
        return NULL;
    /* The position that was stored last may lag. */
    ledger_excuse_repeats();
    struct open_table *opened = allocate(struct open_table, 1);
    *opened = (struct open_table){ { session->table, session->cluster, .first_id = 1 }, session };
    return &opened->table;
}

void log_table_free(struct log_table *log)
{
    source_free(session_of(log));
}

bool log_table_is_broken(const struct log_table *log)
{
    return session_of(log)->is_broken(session_of(log));
}

bool log_table_own(struct log_table *log, bool *owned, struct error *err)
{
    return session_of(log)->own(session_of(log), owned, err);
}

bool log_table_tick(struct log_table *log, struct error *err)
{
    return session_of(log)->tick(session_of(log), err);
}

bool log_table_listen(struct log_table *log, struct source_news *news, struct error *err)
{
    return session_of(log)->listen(session_of(log), news, err);
}

static void collect(struct ids *ids, struct range range, size_t limit)
{
    for (int64_t id = MAX(range.first, 1); id <= MIN(range.last, (int64_t)id_count) && ids->count < limit;
         id++)
        if (visible(id))
            ids->items[ids->count++] = id;
}

bool log_table_scan(struct log_table *log, struct arena *arena, struct scan *scan, struct error *err)
{
    if (!round_trip(log, err))
        return false;
    scan->ahead = (struct ids){ arena_array(arena, int64_t, scan->limit), 0 };
    scan->late = (struct ids){ arena_array(arena, int64_t, scan->limit), 0 };
    collect(&scan->ahead, (struct range){ scan->after + 1, INT64_MAX }, scan->limit);
    array_foreach(gap, scan->gaps.items, scan->always_in_gaps || scan->ahead.count > 0 ? scan->gaps.count : 0)
        collect(&scan->late, *gap, scan->limit);
    array_foreach(id, scan->late.items, scan->late.count)
        if (!rows[*id]->may_come_late)
            violation("the cursor has passed row %u while its writer held the lock", rows[*id]->id);
    scan->highest = newest_up_to(INT64_MAX);
    return true;
}

bool log_table_holders(struct log_table *log, struct arena *arena, struct holders *holders, struct error *err)
{
    if (!round_trip(log, err))
        return false;
    *holders = (struct holders){ arena_array(arena, struct holder, writer_count), 0 };
    array_foreach(writer, writers, writer_count) {
        if (writer->ends_at <= now)
            continue;
        struct holder *holder = &holders->items[holders->count++];
        holder->is_prepared = now >= writer->prepared_at;
        snprintf(holder->transaction, sizeof holder->transaction, "%d/%zu", holder->is_prepared,
                 writer->number);
    }
    return true;
}

bool log_table_name_holder(struct log_table *log, struct holders holders, char *name, size_t capacity,
                           struct error *err)
{
    snprintf(name, capacity, "%s", holders.items->transaction);
    return round_trip(log, err);
}

bool log_table_may_lose_commits(struct log_table *log, bool *may_lose, struct error *err)
{
    (void)log, (void)err;
    *may_lose = commits_asynchronously;
    return true;
}

bool log_table_has_flushed(struct log_table *log, bool *has_flushed, struct error *err)
{
    *has_flushed = roll(4) == 0;
    return round_trip(log, err);
}

bool log_table_witnesses(struct log_table *log, const int64_t up_to[2], struct witness found[2],
                         struct error *err)
{
    if (!round_trip(log, err))
        return false;
    for (int i = 0; i < 2; i++) {
        int64_t id = newest_up_to(up_to[i]);
        found[i] = (struct witness){ id, .xmin = id == NO_ID ? 0 : rows[id]->inserted_by,
                                     .next_xid = (int64_t)table_new_xid(), .drawn = NO_ID };
    }
    return true;
}

bool log_table_fetch(struct log_table *log, struct batch *batch, size_t inline_bytes, struct error *err)
{
    (void)inline_bytes;
    if (!round_trip(log, err))
        return false;
    size_t bytes = 0;
    batch_foreach(event, batch) {
        const struct row *row = visible(id_of_ref(&event->ref));
        if (!row || bytes >= table.config->batch_bytes) {
            batch->count = (size_t)(event - batch->events);
            batch->exhaustive = false;
            break;
        }
        table_make_event(batch->arena, row, event);
        bytes += row->entry->size;
    }
    return true;
}

void log_table_prefetch(struct log_table *log, struct range range, size_t count, size_t inline_bytes)
{
    (void)log, (void)range, (void)count, (void)inline_bytes;
}

bool log_table_keep_existing(struct log_table *log, struct arena *arena, struct ids *ids, struct error *err)
{
    if (!round_trip(log, err))
        return false;
    struct ids existing = { arena_array(arena, int64_t, ids->count), 0 };
    array_foreach(id, ids->items, ids->count)
        if (visible(*id))
            existing.items[existing.count++] = *id;
    *ids = existing;
    return true;
}

bool log_table_whole_row(struct log_table *log, struct arena *arena, int64_t id, struct slice *json,
                         struct error *err)
{
    *json = table_payload_of(arena, rows[id]->entry);
    return round_trip(log, err);
}

bool log_table_count(struct log_table *log, int64_t after, size_t limit, size_t *count, struct error *err)
{
    *count = 0;
    for (int64_t id = after + 1; id < (int64_t)id_count && *count < limit; id++)
        *count += visible(id) != NULL;
    return round_trip(log, err);
}
