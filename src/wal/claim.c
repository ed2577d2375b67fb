#include "wal/claim.h"

#include <assert.h>
#include <sys/param.h>

#include "observe/log.h"
#include "source/compute.h"
#include "wal/computed.h"
#include "wal/phases.h"
#include "wal/plain.h"
#include "wal/slot.h"

enum {
    TRIP_GROWTH = 8,
};

static bool is_held(const struct exclusions *exclusions, const struct row *row)
{
    return exclusions_have(exclusions, row_ref_of(row), row->route);
}

/* The rows that a claim has picked so far. */
struct picking {
    struct offered *rows;
    size_t most;
    size_t count;
    size_t bytes;
    const struct row *left_out; /* the first that there was no room for */
};

static void pick_from(struct row *row, const struct wal *wal, const struct exclusions *exclusions,
                      struct picking *picking)
{
    for (; row && !picking->left_out; row = row->next) {
        if (is_held(exclusions, row))
            continue;
        picking->bytes += row->bytes;
        if (picking->count == picking->most ||
            (picking->count > 0 && picking->bytes > wal->config->batch_bytes))
            picking->left_out = row;
        else
            picking->rows[picking->count++].row = row;
    }
}

/* A slot can only stop between transactions. Batches that do so too leave nothing for a restart to repeat. */
static void end_with_a_commit(const struct wal *wal, struct picking *picking)
{
    lsn_t unfinished = picking->left_out ? picking->left_out->place.lsn : wal->feed ? wal->feed->open.lsn : 0;
    size_t count = picking->count;
    while (unfinished && count > 0 && picking->rows[count - 1].row->place.lsn == unfinished)
        count--;
    bool can_never_fit = count == 0 && (picking->left_out || window_is_full(&wal->window));
    if (!can_never_fit)
        picking->count = count;
}

static bool pick(struct wal *wal, const struct exclusions *exclusions, struct batch *batch, struct error *err)
{
    struct window *window = &wal->window;
    size_t most = compute_row_limit(wal->config, batch);
    bool dry;
    struct picking picking = { allocate(struct offered, most), .most = most };
    arena_adopt(batch->arena, picking.rows, free);

    pick_from(window->first, wal, exclusions, &picking);
    struct row *last = window->first ? window->first->prev : NULL;
    if (!phase_read(wal, picking.left_out ? 0 : window->count + most - picking.count + 1, &dry, err))
        return false;
    pick_from(last ? last->next : window->first, wal, exclusions, &picking);
    end_with_a_commit(wal, &picking);

    array_foreach(offered, picking.rows, picking.count)
        row_share(offered->row, batch->arena);
    batch_reserve(batch, picking.count);
    batch->exhaustive = !picking.left_out && (dry || window_is_full(window));
    wal->offer = (struct offer){ wal->shape, batch, picking.rows };
    return true;
}

/* False if a row has a layout that is new, and that the catalog may explain better than our shape does. */
static bool fit_rows(const struct offer *offer)
{
    struct fit *fit = NULL;
    bool current = true;
    array_foreach(offered, offer->rows, offer->batch->count) {
        struct layout *layout = offered->row->layout;
        if (layout && (!fit || fit->layout != layout)) {
            fit = arena_array(offer->batch->arena, struct fit, 1);
            *fit = shape_fit(offer->shape, layout, offer->batch->arena);
            current &= fit->is_exact || layout->compared;
            layout->compared = true;
        }
        offered->fit = layout ? fit : NULL;
    }
    return current;
}

static bool reshape(struct wal *wal, struct error *err)
{
    /* The log can show a change before the catalog does. Its lock lasts until both do. */
    scoped(char) lock = text_format("LOCK ONLY %s IN ACCESS SHARE MODE", wal->shape->mapping->table->sql);
    pg_begin(wal->pg);
    struct shape *shape = pg_execute(wal->pg, lock, NULL, err) ? shape_new(wal->pg, wal->config, err) : NULL;
    pg_rollback(wal->pg);
    if (!shape)
        return false;
    shape_free(wal->shape);
    wal->offer.shape = wal->shape = shape;
    fit_rows(&wal->offer);
    return true;
}

/*
 * A trip that outlasts claim_timeout ends the source, and the next would take the same rows. So each source
 * starts with one row, and takes as many as the last trip's pace allows.
 */
static void pace_trips(struct wal *wal, size_t rows, usec_t took)
{
    size_t in_time = rows * (size_t)(wal->config->claim_timeout / 3) / (size_t)MAX(took, 1);
    wal->trip_rows = MAX(MIN(in_time, MAX(wal->trip_rows, rows * TRIP_GROWTH)), 1);
}

static bool make_records(struct wal *wal, struct batch *batch, struct error *err)
{
    if (plain_records(wal->pg, &wal->offer))
        return true;
    batch->exhaustive &= batch->count <= wal->trip_rows;
    size_t rows = batch->count = MIN(batch->count, wal->trip_rows);
    usec_t started = clock_now();
    pg_begin(wal->pg);
    bool computed = computed_records(wal->pg, &wal->offer, err);
    pg_rollback(wal->pg);
    pace_trips(wal, rows, clock_now() - started);
    return computed || error_wrap(err, "computing records");
}

/* A new row's topic and key are known only once it has its record. */
static void drop_held(struct offer *offer, const struct exclusions *exclusions)
{
    size_t kept = 0;
    assert(offer->rows);
    for (size_t i = 0; i < offer->batch->count; i++) {
        offer->rows[i].row->route = route_print_of(&offer->batch->events[i].record);
        if (is_held(exclusions, offer->rows[i].row))
            continue;
        offer->rows[kept] = offer->rows[i];
        offer->batch->events[kept++] = offer->batch->events[i];
    }
    offer->batch->count = kept;
}

static void complete(const struct offered *offered, struct event *event)
{
    event->ref = row_ref_of(offered->row);
    event->print.identity = offered->row->identity;
    event->locked = true;
    const char *condemned = offered->row->reason ?: offered->fit ? offered->fit->misfit : NULL;
    if (condemned) {
        event->reason = condemned;
        event->full_reason = NULL;
        event->uncomputable = true;
    }
    /* Nobody can shrink a row in the log, and to keep it would be to keep all WAL. */
    if (condemned || event->flaw == FLAW_OVERSIZE)
        event->flaw = FLAW_BAD;
}

static void report_stall(struct wal *wal)
{
    if (!window_is_full(&wal->window) || clock_now() < wal->next_stall_report)
        return;
    wal->next_stall_report = clock_now() + MINUTE;
    log_line(
        LEVEL_ERROR, "`outboxd status` shows what they wait for",
        "stalled: %zu held rows fill the read-ahead, and replication slot \"%s\" holds WAL until they go",
        wal->window.count, wal->config->wal.slot);
}

bool wal_claim(struct source *source, const struct claim *claim, struct batch *batch, struct error *err)
{
    struct wal *wal = wal_of(source);
    struct exclusions exclusions = exclusions_of(batch->arena, claim);
    if (!pick(wal, &exclusions, batch, err))
        return wal_break(wal, err);
    if (batch->count == 0) {
        report_stall(wal);
        return !wal->awaits_standby || wal->window.count > 0 ||
               standbys_check_none_awaited(wal->pg, wal->config->wal.slot, err);
    }
    if (!fit_rows(&wal->offer) && !reshape(wal, err))
        return wal_break(wal, err);
    if (!make_records(wal, batch, err))
        return false;
    if (exclusions_need_routes(&exclusions))
        drop_held(&wal->offer, &exclusions);
    batch_foreach(event, batch)
        complete(offered_as(&wal->offer, event), event);
    return true;
}
