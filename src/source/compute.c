#include "source/compute.h"

#include <sys/param.h>

#include "source/record.h"

enum {
    NOT_SEEN = -1,
    LIMIT_GROWTH = 8,
};

size_t compute_row_limit(const struct outbox_config *config, const struct batch *batch)
{
    return batch->max_rows ?: config->batch_size;
}

size_t compute_byte_limit(const struct outbox_config *config, const struct batch *batch)
{
    return MIN(config->batch_bytes, batch->max_bytes);
}

size_t compute_next_limit(const struct outbox_config *config, const struct batch *batch)
{
    size_t bytes = batch_size_in_bytes(batch);
    size_t limit = MIN(MAX(batch->count * LIMIT_GROWTH, SMALLEST_LIMIT), compute_row_limit(config, batch));
    return bytes > 0 ? MIN(limit, MAX(compute_byte_limit(config, batch) * batch->count / bytes, 1)) : limit;
}

static int64_t *size_of(const struct computation *c, const struct event *event)
{
    return &c->sizes[event - c->batch->events];
}

static void cut_batch(struct batch *batch, const struct event *first_left_out)
{
    batch->count = MIN(batch->count, (size_t)(first_left_out - batch->events));
    batch->exhaustive = false;
}

struct computation computation_start(struct pg *pg, const struct mapping *mapping, struct supply supply,
                                     struct batch *batch, size_t inline_bytes)
{
    int64_t *sizes = arena_array(batch->arena, int64_t, batch->count);
    array_foreach(size, sizes, batch->count)
        *size = NOT_SEEN;
    return (struct computation){ pg, mapping, supply, batch, inline_bytes, sizes };
}

static void take_row(struct computation *c, struct event *event, const PGresult *result, int row, int column,
                     size_t cap)
{
    int64_t size = *size_of(c, event) = result_int(result, row, column);
    if ((size_t)size <= cap)
        record_read(c->mapping, result, row, column + 1, c->batch->arena, event);
}

void compute_from_result(struct computation *computation, struct event *event, const PGresult *result,
                         int row, int column)
{
    take_row(computation, event, result, row, column, computation->inline_bytes);
}

static PGresult *query(struct computation *c, struct selection events, const struct part *only, size_t cap,
                       struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    struct param params[6] = { param_int8(arena, (int64_t)cap) };
    c->supply.bind(&c->supply, arena, events, &params[1]);
    PGresult *result =
        pg_try(c->pg, mapping_select(c->mapping, arena, POSITION, c->supply.sql, only), params, err);
    if (result)
        result_keep(c->batch->arena, result);
    return result;
}

static void blame_row(struct arena *arena, struct event *event, const struct error *err)
{
    event->reason = arena_format(arena, "%s", err->message);
    event->full_reason = arena_format(arena, "%s", error_in_full(err));
}

static void blame_part(struct arena *arena, struct event *event, const struct part *part, struct error *err)
{
    if (part->role == ROLE_HEADERS_FROM)
        error_wrap(err, "headers_from gives no JSON object");
    else
        error_wrap(err, "computing %s%s", part->role == ROLE_HEADER ? "header " : "", part->name);
    blame_row(arena, event, err);
}

/* Computes a part at a time: those that name the event, and then others until the one that fails is known. */
static bool salvage(struct computation *c, struct event *event, struct error *err)
{
    struct slice *values = arena_array(c->batch->arena, struct slice, c->mapping->slot_count);
    bool explained = event->flaw == FLAW_OVERSIZE;
    array_foreach(part, c->mapping->slots, c->mapping->slot_count) {
        bool names_event = (*part)->role <= ROLE_EVENT_ID;
        if (explained && !names_event)
            break;
        size_t cap = names_event ? c->mapping->config->max_event_bytes : 0;
        PGresult *result = query(c, (struct selection){ &event, 1 }, *part, cap, err);
        if (!result && err->kind != FAULT_ROW)
            return false;
        if (!result && !explained)
            blame_part(c->batch->arena, event, *part, err);
        explained |= !result;
        /* The row has changed meanwhile. Without its key, the event would hold back no row behind it. */
        if (result && PQntuples(result) == 0) {
            *size_of(c, event) = NOT_SEEN;
            return true;
        }
        if (result && names_event)
            values[(*part)->slot] = result_bytes(result, 0, 2);
    }
    event->uncomputable = true;
    record_assemble(c->mapping, values, c->batch->arena, event);
    return true;
}

/* One row's failure fails the whole query, so halve until it is alone. */
static bool compute(struct computation *c, struct selection events, size_t cap, struct error *err)
{
    PGresult *result = query(c, events, NULL, cap, err);
    for (int row = 0; result && row < PQntuples(result); row++)
        take_row(c, events.events[result_int(result, row, 0) - 1], result, row, 1, cap);
    if (result || err->kind != FAULT_ROW)
        return result != NULL;

    if (events.count == 1) {
        struct event *event = events.events[0];
        *size_of(c, event) = 0;
        event->flaw = FLAW_BAD;
        blame_row(c->batch->arena, event, err);
        return salvage(c, event, err);
    }
    size_t half = events.count / 2;
    if (!compute(c, selection_part(events, 0, half), cap, err))
        return false;
    /* Other keys should not wait for a whole batch of failures, nor the claim run out of time. */
    bool tired = c->pg->deadline - clock_now() < c->pg->timeout - MIN(c->pg->timeout / 4, SECOND / 4);
    return tired || compute(c, selection_part(events, half, events.count), cap, err);
}

/* A row that has changed since it was listed may be pending still, so nothing after it can go. */
static void cut_at_first_unseen(struct computation *c)
{
    batch_foreach(event, c->batch)
        if (*size_of(c, event) == NOT_SEEN)
            cut_batch(c->batch, event);
}

bool compute_small(struct computation *computation, struct error *err)
{
    struct selection all = batch_select(computation->batch, event_is_sound);
    if (all.count > 0 && !compute(computation, all, computation->inline_bytes, err))
        return false;
    cut_at_first_unseen(computation);
    return true;
}

bool compute_has_large(const struct computation *computation)
{
    array_foreach(size, computation->sizes, computation->batch->count)
        if ((size_t)*size > computation->inline_bytes)
            return true;
    return false;
}

static bool set_aside(struct computation *c, struct event *event, struct error *err)
{
    event->flaw = FLAW_OVERSIZE;
    event->reason = arena_format(c->batch->arena, "its %zu bytes are more than max_event_bytes allows",
                                 (size_t)*size_of(c, event));
    return salvage(c, event, err);
}

bool compute_large(struct computation *computation, struct error *err)
{
    struct computation *c = computation;
    const struct outbox_config *config = c->mapping->config;
    struct selection large = { arena_array(c->batch->arena, struct event *, c->batch->count), 0 };
    size_t total = 0;
    batch_foreach(event, c->batch) {
        size_t size = (size_t)*size_of(c, event);
        if (size > config->max_event_bytes) {
            if (!set_aside(c, event, err))
                return false;
        } else if (total > 0 && total + size > compute_byte_limit(config, c->batch)) {
            cut_batch(c->batch, event);
        } else {
            total += size;
            if (size > c->inline_bytes)
                large.events[large.count++] = event;
        }
    }

    array_foreach(event, large.events, large.count)
        *size_of(c, *event) = NOT_SEEN;
    if (large.count > 0 && !compute(c, large, config->max_event_bytes, err))
        return false;
    /* SQL that is not stable can give more the second time. */
    array_foreach(event, large.events, large.count)
        if (*size_of(c, *event) > (int64_t)config->max_event_bytes)
            *size_of(c, *event) = NOT_SEEN;
    cut_at_first_unseen(c);
    return true;
}
