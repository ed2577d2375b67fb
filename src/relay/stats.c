#include "relay/stats.h"

#include "observe/trace.h"

struct track *stats_begin_claim(struct batch *batch)
{
    if (!trace_is_enabled())
        return NULL;
    struct track *tracks = arena_array(batch->arena, struct track, batch->count);
    size_t room = trace_room();
    batch_foreach(event, batch)
        if (!event->uncomputable)
            tracks[event - batch->events] = trace_begin(batch->arena, &event->record, &room);
    return tracks;
}

static enum fault fault_of(const struct claimed_row *row)
{
    return row->wait == WAIT_SETTLING ? FAULT_SETTLING
           : row->wait == WAIT_TOPIC || row->wait == WAIT_PARTITION || row->wait == WAIT_SCHEMA ? FAULT_TOPIC
                                                                                                : FAULT_ROW;
}

static const char *name_of(struct arena *arena, const struct claimed_row *row)
{
    return row->event->label.data ? arena_format(arena, "row %.100s", row->event->label.data) : "a row";
}

static void tell_letter(struct status *status, struct arena *arena, const struct claimed_row *row)
{
    const char *name = name_of(arena, row);
    log_warn("%s became dead letter %s: %s", name, letter_id(row->event->print.identity).text,
             row->progress.reason);
    status_note(status, FAULT_ROW, arena_format(arena, "%s: %s", name, row->progress.reason), clock_wall());
    status->dead_letters++;
    status->errors[FAULT_ROW]++;
}

static void tell_hold(struct status *status, struct arena *arena, const struct claimed_row *row)
{
    const char *name = name_of(arena, row);
    if (row->wait == WAIT_SETTLING)
        log_error("%s cannot be settled: %s", name, row->why);
    else if (row->is_stuck)
        log_error("%s stays and holds its key: %s", name, row->why);
    else if (row->wait == WAIT_TOPIC)
        log_warn("rows wait for their %s: %s", row->event->flaw == FLAW_NO_SCHEMA ? "schema" : "topic",
                 row->why);
    else if (row->wait == WAIT_RETRY)
        log_warn("%s failed and will be tried again: %s", name, row->why);
    else
        log_line(row->wait == WAIT_LOCK ? LEVEL_INFO : LEVEL_WARN, NULL, "%s waits: %s", name, row->why);
    if (row->wait != WAIT_LOCK)
        status_note(status, fault_of(row), arena_format(arena, "%s: %s", name, row->why), clock_wall());
}

static void end_span(const struct claimed_row *row, const struct track *track, const char *outbox,
                     usec_t took)
{
    const struct progress *progress = &row->progress;
    if (!row->was_sent || progress->state == ROW_READY)
        return;
    struct span_ending ending = { outbox, .partition = row->partition, .offset = row->offset, .took = took };
    ending.failure = progress->is_dead ? "dead_lettered" : progress->state == ROW_FAILED ? "refused" : NULL;
    trace_end(track, &row->event->record, ending);
}

void stats_end_claim(struct task *task, struct arena *arena, struct claim_summary summary,
                     const struct track *tracks, usec_t took)
{
    struct status *status = &task->status;
    uint64_t published = 0;
    array_foreach(row, summary.rows, summary.count) {
        published += row->is_newly_confirmed && !row->progress.is_dead;
        if (row->is_newly_confirmed && row->progress.is_dead)
            tell_letter(status, arena, row);
        if (row->wait && row->wait != WAIT_LOCK && row->wait != WAIT_ANSWER) {
            status->retries++;
            status->errors[fault_of(row)]++;
        }
        if (row->is_newly_held)
            tell_hold(status, arena, row);
        if (tracks)
            end_span(row, &tracks[row - summary.rows], task->log.name, took);
    }
    status->published += published;
    status_time_delivery(status, took, published);
}
