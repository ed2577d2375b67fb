#include "cursor/cursor.h"

#include <inttypes.h>
#include <sys/param.h>

#include "cursor/backlog.h"
#include "observe/log.h"
#include "source/compute.h"

static int compare_with_row(const void *id, const void *row)
{
    int64_t wanted = *(const int64_t *)id;
    int64_t found = ((const struct unsent_row *)row)->id;
    return (wanted > found) - (wanted < found);
}

/* NULL if it is not in the window. */
static struct unsent_row *find(const struct cursor *cursor, int64_t id)
{
    return cursor->window_count > 0
               ? bsearch(&id, cursor->window, cursor->window_count, sizeof *cursor->window, compare_with_row)
               : NULL;
}

static void drop_done(struct cursor *cursor)
{
    size_t kept = 0;
    array_foreach(row, cursor->window, cursor->window_count)
        if (!row->is_done)
            cursor->window[kept++] = *row;
    cursor->window_count = kept;
}

static void post_progress(const struct cursor *cursor)
{
    if (cursor->only_looks)
        return;
    progress_post(cursor->config, cursor_progress(cursor));
}

/* One more than the limit, if there are that many. */
static struct ids pick(const struct cursor *cursor, struct arena *arena, const struct exclusions *exclusions)
{
    struct ids ids = { arena_array(arena, int64_t, cursor->claim_limit + 1), 0 };
    for (size_t i = 0; i < cursor->window_count && ids.count <= cursor->claim_limit; i++)
        if (!exclusions_have(exclusions, ref_of_id(cursor->window[i].id), cursor->window[i].route))
            ids.items[ids.count++] = cursor->window[i].id;
    return ids;
}

static bool drop_deleted(struct cursor *cursor, struct arena *arena, struct ids ids, struct error *err)
{
    struct ids existing = ids;
    if (!log_table_keep_existing(cursor->table, arena, &existing, err))
        return false;
    array_foreach(id, ids.items, ids.count)
        find(cursor, *id)->is_done = true;
    array_foreach(id, existing.items, existing.count)
        find(cursor, *id)->is_done = false;
    size_t before = cursor->window_count;
    drop_done(cursor);
    cursor->source.moves++;
    if (cursor->window_count < before && !cursor->only_looks)
        log_warn("%zu of the rows from %" PRId64 " on were deleted before they could be sent",
                 before - cursor->window_count, ids.items[0]);
    return true;
}

/* A row's topic and key are known only once it has its record. */
static void drop_held(struct cursor *cursor, struct batch *batch, const struct exclusions *exclusions)
{
    size_t kept = 0;
    batch_foreach(event, batch) {
        struct unsent_row *row = find(cursor, id_of_ref(&event->ref));
        row->route = route_print_of(&event->record);
        if (!exclusions_have(exclusions, event->ref, row->route))
            batch->events[kept++] = *event;
    }
    batch->count = kept;
}

static size_t inline_bytes(const struct outbox_config *config, const struct batch *batch, size_t count)
{
    return MIN(compute_byte_limit(config, batch) / MAX(count, 1), config->max_event_bytes);
}

/* Only while the batch is the head of the window, and a full one follows it. */
static void prefetch(struct cursor *cursor, const struct batch *batch)
{
    size_t count = cursor->claim_limit;
    if (batch->count == 0 || cursor->window_count <= batch->count + count)
        return;
    const struct unsent_row *next = &cursor->window[batch->count];
    if (next[-1].id == id_of_ref(&batch->events[batch->count - 1].ref))
        log_table_prefetch(cursor->table, (struct range){ next->id, next[count - 1].id }, count,
                           inline_bytes(cursor->config, batch, count));
}

static bool fetch(struct cursor *cursor, struct ids ids, struct batch *batch, struct error *err)
{
    const struct outbox_config *config = cursor->config;
    batch_reserve(batch, ids.count);
    for (size_t i = 0; i < ids.count; i++) {
        batch->events[i].ref = ref_of_id(ids.items[i]);
        batch->events[i].locked = true;
    }
    if (!log_table_fetch(cursor->table, batch, inline_bytes(config, batch, ids.count), err)) {
        cursor->claim_limit = MAX(ids.count / 16, 1); /* in case it ran out of time */
        return false;
    }
    if (batch->count == 0)
        return drop_deleted(cursor, batch->arena, ids, err);
    cursor->claim_limit = compute_next_limit(config, batch);
    return true;
}

static bool claim(struct source *source, const struct claim *claim, struct batch *batch, struct error *err)
{
    struct cursor *cursor = cursor_of(source);
    struct exclusions exclusions = exclusions_of(batch->arena, claim);
    cursor->claim_limit = MIN(cursor->claim_limit, compute_row_limit(cursor->config, batch));
    struct ids ids = pick(cursor, batch->arena, &exclusions);
    if (ids.count <= cursor->claim_limit || clock_now() >= cursor->next_full_scan) {
        if (!cursor_advance(cursor, err))
            return false;
        ids = pick(cursor, batch->arena, &exclusions);
        post_progress(cursor);
    }
    batch->exhaustive = ids.count <= cursor->claim_limit && cursor->is_at_end;
    ids.count = MIN(ids.count, cursor->claim_limit);
    if (ids.count > 0 && !fetch(cursor, ids, batch, err))
        return false;
    if (exclusions_need_routes(&exclusions))
        drop_held(cursor, batch, &exclusions);
    prefetch(cursor, batch);
    return true;
}

static bool lock(struct source *source, struct batch *batch, struct selection events, struct error *err)
{
    (void)source, (void)batch, (void)events, (void)err;
    return true;
}

static bool whole_row(struct source *source, struct batch *batch, struct event *event, struct slice *json,
                      struct error *err)
{
    return log_table_whole_row(cursor_of(source)->table, batch->arena, id_of_ref(&event->ref), json, err);
}

static bool settle(struct source *source, struct batch *batch, struct settlements settlements,
                   struct error *err)
{
    (void)batch, (void)err;
    struct cursor *cursor = cursor_of(source);
    array_foreach(each, settlements.items, settlements.count)
        each->is_done = find(cursor, id_of_ref(&each->event->ref))->is_done = true;
    drop_done(cursor);
    /* With exactly_once, the position that was committed with them has them already. */
    source->moves += cursor->config->delivery != DELIVERY_EXACTLY_ONCE;
    post_progress(cursor);
    return true;
}

static void abandon(struct source *source)
{
    (void)source;
}

static struct slice write_position(struct source *source, struct arena *arena, struct slices sent)
{
    struct cursor *cursor = cursor_of(source);
    array_foreach(ref, sent.items, sent.count) {
        struct unsent_row *row = find(cursor, id_of_ref(ref->data));
        if (row)
            row->is_done = true;
    }
    struct cursor_position position = cursor->position;
    position.table = cursor->table->name;
    array_foreach(row, cursor->window, cursor->window_count) {
        if (!row->is_done)
            ranges_append(&position.unsent, (struct range){ row->id, row->id });
        row->is_done = false;
    }
    struct slice bytes = position_write(arena, &position);
    ranges_clear(&position.unsent);
    return bytes;
}

static bool own(struct source *source, bool *owned, struct error *err)
{
    struct cursor *cursor = cursor_of(source);
    bool has_asked = log_table_own(cursor->table, owned, err);
    if (has_asked && !*owned)
        progress_withdraw(cursor->config);
    return has_asked;
}

/* Most writers end within moments, so it looks again soon, and less often the longer it has waited. */
static bool listen_for_rows(struct source *source, struct source_news *news, struct error *err)
{
    struct cursor *cursor = cursor_of(source);
    if (cursor->waiting_since)
        news->claim_at = clock_now() + MAX((clock_now() - cursor->waiting_since) / 4, 2 * MILLISECOND);
    return log_table_listen(cursor->table, news, err);
}

static bool tick(struct source *source, struct error *err)
{
    return log_table_tick(cursor_of(source)->table, err);
}

static bool backlog(struct source *source, size_t limit, size_t *count, struct error *err)
{
    struct cursor *cursor = cursor_of(source);
    if (!cursor->is_placed)
        return error_set(err, FAULT_OUTAGE, "the position is not known here");
    if (!log_table_count(cursor->table, cursor->position.read_to, limit, count, err))
        return false;
    *count = MIN(*count + cursor->window_count, limit);
    return true;
}

static bool verify(struct source *source, struct slices rows, bool *exists, struct error *err)
{
    (void)err;
    struct cursor *cursor = cursor_of(source);
    array_foreach(ref, rows.items, rows.count) {
        int64_t id = id_of_ref(ref->data);
        *exists++ = !cursor->is_placed || id > cursor->position.read_to || find(cursor, id);
    }
    return true;
}

static bool is_broken(const struct source *source)
{
    return log_table_is_broken(((const struct cursor *)source)->table);
}

static void free_cursor(struct source *source)
{
    struct cursor *cursor = cursor_of(source);
    log_table_free(cursor->table);
    position_clear(&cursor->position);
    horizon_clear(&cursor->horizon);
    free(cursor->window);
    free(cursor);
}

struct cursor *cursor_open(const struct outbox_config *config, const struct stop *stop, struct error *err)
{
    struct log_table *table = log_table_open(config, stop, err);
    if (!table)
        return NULL;
    struct cursor *cursor = allocate(struct cursor, 1);
    *cursor = (struct cursor){ .config = config,
                               .table = table,
                               .claim_limit = MIN(config->batch_size, SMALLEST_LIMIT) };
    cursor->source = (struct source){
        .table = table->name,
        .cluster = table->cluster,
        .own = own,
        .claim = claim,
        .lock = lock,
        .whole_row = whole_row,
        .settle = settle,
        .abandon = abandon,
        .place = cursor_place,
        .position = write_position,
        .listen = listen_for_rows,
        .tick = tick,
        .backlog = backlog,
        .verify = verify,
        .is_broken = is_broken,
        .free = free_cursor,
    };
    return cursor;
}
