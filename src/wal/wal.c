#include "wal/wal.h"

#include <sys/param.h>

#include "wal/claim.h"
#include "wal/computed.h"
#include "wal/phases.h"
#include "wal/progress.h"
#include "wal/publication.h"
#include "wal/slot.h"

#define PUBLICATION_CHECK_INTERVAL (5 * SECOND)
#define LONGEST_LAST_WORD (2 * SECOND)

enum {
    SMALLEST_WINDOW = 1 << 20,
};

/*
 * A stream says nothing of its health while it is not being read, or while the server decodes what others
 * wrote. The catalog does, and asking it also keeps the session that holds the ownership alive.
 */
static bool inspect(struct wal *wal, struct error *err)
{
    usec_t now = clock_now();
    if (now < wal->next_inspection || stop_requested(wal->options.stop))
        return true;
    wal->next_inspection = now + wal->config->claim_timeout / 8;
    if (!slot_inspect(wal->pg, wal->config, &wal->slot, err))
        return false;
    if (wal->feed && wal->slot.reader != wal->feed->stream->backend)
        return error_set(err, FAULT_OUTAGE, "PostgreSQL has ended the stream of replication slot \"%s\"",
                         wal->config->wal.slot);
    if (!wal->feed)
        return true;
    struct error told_by_a_claim;
    wal->awaits_standby = wal->slot.fails_over &&
                          !standbys_check_none_awaited(wal->pg, wal->config->wal.slot, &told_by_a_claim);
    if (!progress_tidy(wal, err))
        return false;
    if (now < wal->next_publication_check)
        return true;
    wal->next_publication_check = now + MIN(PUBLICATION_CHECK_INTERVAL, wal->config->claim_timeout);
    return publication_check(wal->pg, wal->config, wal->shape->mapping->table, err);
}

/* A request to stop would cut its query short, so from then on it is left to wal_free(). */
static bool report(struct wal *wal, bool promptly, struct error *err)
{
    return !wal->feed || stop_requested(wal->options.stop) || feed_report(wal->feed, promptly, err) ||
           error_wrap(err, "confirming the position of replication slot \"%s\"", wal->config->wal.slot);
}

static bool wal_tick(struct source *source, struct error *err)
{
    struct wal *wal = wal_of(source);
    if (wal->broken)
        *err = wal->cause;
    return !wal->broken && ((report(wal, false, err) && inspect(wal, err)) || wal_break(wal, err));
}

static bool wal_own(struct source *source, bool *owned, struct error *err)
{
    struct wal *wal = wal_of(source);
    if (!wal_tick(source, err))
        return false;
    if (!(wal->phase == PHASE_STANDBY ? phase_take_over : phase_advance)(wal, err))
        return wal_break(wal, err);
    *owned = wal->phase != PHASE_STANDBY;
    source->waits_for =
        wal->phase == PHASE_CREATING ? "the new slot waits for transactions that are older than it" : NULL;
    return true;
}

static bool wal_lock(struct source *source, struct batch *batch, struct selection events, struct error *err)
{
    (void)source, (void)batch, (void)events, (void)err;
    return true;
}

static bool wal_whole_row(struct source *source, struct batch *batch, struct event *event, struct slice *json,
                          struct error *err)
{
    struct wal *wal = wal_of(source);
    (void)batch;
    *json = computed_whole_row(wal->pg, &wal->offer, event, err);
    return json->data || error_wrap(err, "writing the whole row as JSON");
}

static void wal_abandon(struct source *source)
{
    struct error kept_for_the_next_call;
    wal_tick(source, &kept_for_the_next_call);
}

static bool wal_settle(struct source *source, struct batch *batch, struct settlements settlements,
                       struct error *err)
{
    (void)batch;
    struct wal *wal = wal_of(source);
    array_foreach(settlement, settlements.items, settlements.count) {
        struct row *row = offered_as(&wal->offer, settlement->event)->row;
        wal->has_sent = true;
        wal->last_sent = MAX(wal->last_sent, row->place.lsn);
        window_remove(&wal->window, row);
        settlement->is_done = true;
    }
    /* Left unsettled they get receipts, and the next stream brings them without their being sent again. */
    return (report(wal, true, err) || wal_break(wal, err)) && wal_tick(source, err);
}

static bool wal_listen(struct source *source, struct source_news *news, struct error *err)
{
    struct wal *wal = wal_of(source);
    const struct window *window = &wal->window;
    enum phase phase = wal->phase;
    size_t count = window->count;
    uint64_t completed = wal->feed ? wal->feed->completed : 0;
    bool dry;
    if (!phase_read(wal, count + wal->config->batch_size, &dry, err) || !phase_advance(wal, err) ||
        !report(wal, false, err))
        return wal_break(wal, err);
    bool enough =
        !wal->feed || window->count > wal->config->batch_size || window->bytes > wal->config->batch_bytes;
    news->has_rows = wal->phase != phase || (wal->feed && wal->feed->completed != completed) ||
                     (window->count > count && enough);
    news->has_unread = !dry && !window_is_full(window);
    news->fd = phase_socket(wal);
    return true;
}

static bool wal_backlog(struct source *source, size_t limit, size_t *count, struct error *err)
{
    struct wal *wal = wal_of(source);
    *count = 0;
    for (const struct row *row = wal->window.first; row && row->place.lsn < wal->end && *count < limit;
         row = row->next)
        ++*count;
    lsn_t reached = wal->feed ? wal->feed->reached : wal->slot.marked ? 0 : wal->slot.confirmed;
    return *count > 0 || (reached >= wal->end && !wal->broken) ||
           error_set(err, FAULT_OUTAGE, "the log has not been read to its end");
}

static bool wal_verify(struct source *source, struct slices rows, bool *exists, struct error *err)
{
    struct wal *wal = wal_of(source);
    if (!slot_inspect(wal->pg, wal->config, &wal->slot, err))
        return wal_break(wal, err);
    array_foreach(ref, rows.items, rows.count) {
        lsn_t lsn = row_ref_lsn(*ref);
        *exists++ = lsn ? lsn >= wal->slot.confirmed : wal->slot.marked;
    }
    return true;
}

static bool wal_is_broken(const struct source *source)
{
    const struct wal *wal = (const struct wal *)source;
    return wal->broken || wal->pg->broken;
}

/* Tells the server how far the rows have gone, so that the next reader repeats none. */
static void have_last_word(struct wal *wal)
{
    struct pg_options options = wal->options;
    options.stop = wal->pg->stop = NULL;
    options.timeout = wal->pg->timeout = MIN(options.timeout, LONGEST_LAST_WORD);
    options.pooled = POOLING_OFF;
    /* The request to stop may have cut a query short. That session still holds the ownership. */
    struct error unimportant;
    bool was_cut_short = wal->pg->broken && stop_requested(wal->options.stop);
    scoped_struct(pg) fresh = was_cut_short && wal->has_sent ? pg_connect(&options, &unimportant) : NULL;
    struct pg *pg = fresh ?: wal->pg;
    bool was_streaming = wal->feed != NULL;
    if (was_streaming)
        wal->feed->relations.pg = pg;
    feed_free(take(wal->feed));
    progress_keep(wal, pg);
    if (was_streaming && wal->has_sent)
        slot_save(pg, wal->config);
}

static void wal_free(struct source *source)
{
    struct wal *wal = wal_of(source);
    have_last_word(wal);
    bookmark_clear(&wal->bookmark);
    window_clear(&wal->window);
    pg_stream_free(wal->backfill.stream);
    pg_stream_free(wal->creation);
    pg_free(wal->pg);
    shape_free(wal->shape);
    arena_free(wal->arena);
}

static bool check_server(struct wal *wal, struct error *err)
{
    if (wal->pg->pooled) {
        error_set(err, FAULT_OUTBOX,
                  "`source: wal` needs a direct connection, and this one goes through a pooler");
        return error_hint(err, "connect to PostgreSQL itself");
    }
    scoped(PGresult) server = pg_query(
        wal->pg, "SELECT current_setting('wal_level'), current_database(), pg_current_wal_flush_lsn()", NULL,
        err);
    if (!server)
        return false;
    if (strcmp(result_text(server, 0, 0), "logical") != 0) {
        error_set(err, FAULT_OUTBOX, "`source: wal` needs wal_level = logical, and it is %s",
                  result_text(server, 0, 0));
        return error_hint(err, "run ALTER SYSTEM SET wal_level = logical, and restart PostgreSQL");
    }
    const char *table = wal->shape->mapping->table->sql;
    wal->source.table = arena_format(wal->arena, "%s/%s", result_text(server, 0, 1), table);
    wal->ownership = ownership_of(table, wal->config->name, (struct lane){ 0, 1 });
    wal->end = (lsn_t)result_int(server, 0, 2);
    return true;
}

static bool prepare(struct wal *wal, struct error *err)
{
    wal->shape = shape_new(wal->pg, wal->config, err);
    if (!wal->shape || !check_server(wal, err))
        return false;
    const struct mapping *mapping = wal->shape->mapping;
    if (!computed_try(wal->pg, wal->shape, err))
        return mapping_blame(mapping->table, wal->config->table.where, err);
    const char *none = arena_format(wal->arena, "%s LIMIT 0", backfill_sql(mapping, wal->arena));
    return pg_execute(wal->pg, none, NULL, err) ||
           mapping_blame(mapping->table, wal->config->wal.backfill.where, err);
}

struct source *wal_open(const struct outbox_config *config, unsigned lane, const struct stop *stop,
                        struct error *err)
{
    (void)lane;
    struct pg_options options = pg_options_for(config, stop);
    struct pg *pg = pg_connect(&options, err);
    if (!pg)
        return NULL;

    struct arena *arena = arena_new();
    struct wal *wal = arena_array(arena, struct wal, 1);
    *wal = (struct wal){ .arena = arena, .config = config, .options = options, .pg = pg, .trip_rows = 1 };
    bookmark_clear(&wal->bookmark);
    wal->window.capacity = MAX(config->batch_bytes + config->batch_bytes / 2, SMALLEST_WINDOW);
    wal->source = (struct source){
        .own = wal_own,
        .claim = wal_claim,
        .lock = wal_lock,
        .whole_row = wal_whole_row,
        .settle = wal_settle,
        .abandon = wal_abandon,
        .listen = wal_listen,
        .tick = wal_tick,
        .backlog = wal_backlog,
        .verify = wal_verify,
        .is_broken = wal_is_broken,
        .free = wal_free,
    };
    pg_begin(pg);
    bool prepared = prepare(wal, err);
    pg_rollback(pg);
    if (prepared)
        return &wal->source;
    wal_free(&wal->source);
    return NULL;
}
