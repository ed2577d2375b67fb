#include "wal/phases.h"

#include <inttypes.h>

#include "observe/log.h"
#include "wal/progress.h"
#include "wal/publication.h"
#include "wal/slot.h"

enum {
    FIRST_WITH_FAILOVER = 170000,
    SNAPSHOT_COLUMN = 2,
    /* Other tables' changes must not keep the relay from its other duties. */
    MOST_STEPS = 20000,
};

static bool lacks_attribute(struct wal *wal)
{
    struct error unimportant;
    scoped(PGresult) role = pg_query(
        wal->pg, "SELECT FROM pg_roles WHERE rolname = current_user AND NOT rolreplication AND NOT rolsuper",
        NULL, &unimportant);
    return role && PQntuples(role) > 0;
}

static struct pg_stream *connect_for_replication(struct wal *wal, struct error *err)
{
    struct pg_options options = wal->options;
    options.replication = true;
    struct pg_stream *stream = pg_stream_open(&options, wal->pg, err);
    if (stream)
        return stream;
    /* Only asked now, since hosted servers grant the right in their own ways. */
    if (lacks_attribute(wal)) {
        err->kind = FAULT_OUTBOX;
        error_hint(err, "ALTER ROLE %s REPLICATION",
                   pg_quote_name(wal->pg, wal->arena, PQuser(wal->pg->conn)));
    }
    error_wrap(err, "connecting for replication");
    return NULL;
}

static bool start_streaming(struct wal *wal, struct error *err)
{
    const char *table = arena_copy(wal->arena, slice_of(wal->shape->mapping->table->sql)).data;
    struct relations relations = { wal->pg, wal->config, wal->arena, .table = table };
    struct pg_stream *stream = connect_for_replication(wal, err);
    wal->phase = PHASE_STANDBY;
    wal->feed = stream ? feed_start(stream, &wal->window, &wal->bookmark, relations, err) : NULL;
    if (!wal->feed)
        return pg_error_is(err, SQLSTATE_OBJECT_IN_USE);

    /* Only now does the position stand still. A server would obey a report of an older one. */
    if (!slot_inspect(wal->pg, wal->config, &wal->slot, err))
        return false;
    if (wal->slot.reader != stream->backend)
        return error_set(err, FAULT_OUTAGE, "the replication connection has reached another server");
    if (!progress_recall(wal, err))
        return false;
    lsn_t start = wal->feed->start = wal->feed->reached = wal->slot.confirmed;
    wal->phase = PHASE_STREAMING;
    log_info("reading replication slot \"%s\" from %" PRIX64 "/%" PRIX64, wal->config->wal.slot, start >> 32,
             start & UINT32_MAX);
    return true;
}

static bool start_backfill(struct wal *wal, const char *snapshot, struct error *err)
{
    wal->phase = PHASE_BACKFILLING;
    wal->backfill = (struct backfill){ pg_stream_open(&wal->options, wal->pg, err), &wal->window,
                                       &wal->bookmark, wal->pg, .arena = wal->arena };
    return wal->backfill.stream && backfill_start(&wal->backfill, wal->shape->mapping, snapshot, err);
}

static const char *slot_command(struct wal *wal, const char *verb, const char *slot, const char *rest)
{
    return arena_format(wal->arena, "%s_REPLICATION_SLOT %s %s", verb,
                        pg_quote_name(wal->pg, wal->arena, slot), rest);
}

static bool start_creating(struct wal *wal, struct error *err)
{
    /* A role that may not replicate should leave nothing behind. */
    wal->creation = connect_for_replication(wal, err);
    if (!wal->creation || !slot_prepare(wal->pg, wal->config, wal->shape->mapping->table, &wal->slot, err))
        return false;
    log_info("creating replication slot \"%s\", which waits for the transactions that are open now",
             wal->config->wal.slot);
    wal->phase = PHASE_CREATING;
    return pg_stream_send(
        wal->creation, slot_command(wal, "CREATE", wal->config->wal.slot, "LOGICAL pgoutput EXPORT_SNAPSHOT"),
        err);
}

static bool allow_failover(struct wal *wal, const char *slot, struct error *err)
{
    if (PQserverVersion(wal->pg->conn) < FIRST_WITH_FAILOVER)
        return true;
    scoped_struct(pg_stream) stream = connect_for_replication(wal, err);
    return stream && pg_stream_execute(stream, slot_command(wal, "ALTER", slot, "(FAILOVER true)"), err);
}

static bool copy_slot(struct wal *wal, const char *from, const char *to, struct error *err)
{
    return pg_execute(wal->pg, "SELECT pg_copy_logical_replication_slot($1::name, $2::name, false)",
                      PARAMS(param_text(from), param_text(to)), err);
}

static bool drop_slot(struct wal *wal, const char *name, struct error *err)
{
    return pg_execute(wal->pg, "SELECT pg_drop_replication_slot($1)", PARAMS(param_text(name)), err);
}

/* A copy does not inherit `failover`. */
static bool replace(struct wal *wal, struct slot slot, struct error *err)
{
    const char *name = wal->config->wal.slot;
    const char *copy = slot_copy_name(wal->arena, wal->config);
    if (slot.is_two_phase &&
        !((!slot.has_copy || drop_slot(wal, copy, err)) && copy_slot(wal, name, copy, err) &&
          (!slot.fails_over || allow_failover(wal, copy, err)) && drop_slot(wal, name, err)))
        return false;
    return ((slot.exists && !slot.is_two_phase) || copy_slot(wal, copy, name, err)) &&
           (!slot.fails_over || allow_failover(wal, name, err)) && drop_slot(wal, copy, err);
}

/*
 * A two-phase slot brings a prepared transaction before its fate is known, and never again once a later
 * position is confirmed. A copy of the slot starts at the same place and brings it at its commit, like any
 * other. So the slot is replaced by its copy, in steps of which each leaves one of the two.
 */
static bool replace_two_phase_slot(struct wal *wal, struct error *err)
{
    const char *name = wal->config->wal.slot;
    if (!wal->slot.is_two_phase && !wal->slot.has_copy)
        return true;
    if (!replace(wal, wal->slot, err))
        return error_wrap(err, "replacing two-phase replication slot \"%s\" with an ordinary copy", name);
    log_info("replaced two-phase replication slot \"%s\" with an ordinary copy", name);
    return slot_inspect(wal->pg, wal->config, &wal->slot, err);
}

bool phase_take_over(struct wal *wal, struct error *err)
{
    bool owned;
    if (!ownership_take(&wal->ownership, wal->pg, &owned, err) ||
        (owned && !slot_inspect(wal->pg, wal->config, &wal->slot, err)))
        return false;
    if (!owned || wal->slot.reader)
        return true;
    if (!standbys_check_not_among(wal->pg, err) || !replace_two_phase_slot(wal, err))
        return false;
    if (!wal->slot.exists)
        return start_creating(wal, err);
    if (!publication_check(wal->pg, wal->config, wal->shape->mapping->table, err))
        return false;
    if (!wal->slot.marked)
        return start_streaming(wal, err);
    if (!progress_recall(wal, err))
        return false;
    log_warn("the backfill was interrupted, and %s", wal->has_sent ? "goes on" : "starts again");
    return start_backfill(wal, NULL, err);
}

/* The snapshot shows exactly the rows that the slot will not bring. It lasts until the connection ends. */
static bool finish_creating(struct wal *wal, struct error *err)
{
    scoped_struct(pg_stream) creation = take(wal->creation);
    scoped(PGresult) created = pg_stream_result(creation, err);
    if (!created)
        return error_wrap(err, "creating replication slot \"%s\"", wal->config->wal.slot);
    return slot_inspect(wal->pg, wal->config, &wal->slot, err) && progress_recall(wal, err) &&
           start_backfill(wal, result_text(created, 0, SNAPSHOT_COLUMN), err);
}

static bool finish_backfill(struct wal *wal, struct error *err)
{
    /* The marker reaches no standby, so the slot must not do so while the backfill is owed. */
    if (!allow_failover(wal, wal->config->wal.slot, err) || !slot_unmark(wal->pg, wal->config, err))
        return false;
    if (wal->backfill.place.change > 0)
        log_info("the backfill is complete: %" PRIu64 " rows", wal->backfill.place.change);
    return start_streaming(wal, err);
}

bool phase_advance(struct wal *wal, struct error *err)
{
    if (wal->phase == PHASE_CREATING)
        return pg_stream_pump(wal->creation, err) &&
               (PQisBusy(wal->creation->conn) || finish_creating(wal, err));
    if (wal->phase == PHASE_BACKFILLING && wal->backfill.ended && wal->window.count == 0)
        return finish_backfill(wal, err);
    return true;
}

static bool read_backfill(struct wal *wal, bool *dry, struct error *err)
{
    bool had_baseline = wal->bookmark.baseline != NULL;
    if (!backfill_step(&wal->backfill, dry, err))
        return false;
    /* It cannot be taken again, so it must outlast a kill. */
    if (wal->bookmark.baseline && !had_baseline)
        progress_keep(wal, wal->pg);
    return true;
}

bool phase_read(struct wal *wal, size_t count, bool *dry, struct error *err)
{
    *dry = wal->phase < PHASE_BACKFILLING;
    for (int steps = 0;
         !*dry && steps < MOST_STEPS && wal->window.count < count && !window_is_full(&wal->window); steps++) {
        if (wal->phase == PHASE_BACKFILLING && !read_backfill(wal, dry, err))
            return error_wrap(err, "reading the backfill");
        if (wal->phase == PHASE_STREAMING && !feed_step(wal->feed, dry, err))
            return error_wrap(err, "reading replication slot \"%s\"", wal->config->wal.slot);
    }
    return true;
}

int phase_socket(const struct wal *wal)
{
    const struct pg_stream *stream = wal->feed ? wal->feed->stream : wal->creation ?: wal->backfill.stream;
    return stream && !window_is_full(&wal->window) ? PQsocket(stream->conn) : -1;
}
