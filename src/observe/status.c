#include "observe/status.h"

#include <inttypes.h>

#include "base/text.h"
#include "observe/log.h"

const usec_t delivery_bounds[DELIVERY_BUCKETS] = {
    MILLISECOND,       2500,       5 * MILLISECOND, 10 * MILLISECOND, 25 * MILLISECOND,   50 * MILLISECOND,
    100 * MILLISECOND, SECOND / 4, SECOND / 2,      SECOND,           2500 * MILLISECOND, 5 * SECOND,
    10 * SECOND,
};

const char *state_name(enum state state)
{
    static const char *const names[] = {
        [STATE_STARTING] = "starting", [STATE_RELAYING] = "relaying", [STATE_STANDBY] = "standby",
        [STATE_OUTAGE] = "outage",     [STATE_STOPPED] = "stopped",   [STATE_STALLED] = "stalled",
        [STATE_PAUSED] = "paused",
    };
    return names[state];
}

enum state status_state(const struct status *status)
{
    bool is_blocked = status->state == STATE_OUTAGE && status->trouble.is_blocked;
    return status->is_stalled || is_blocked ? STATE_STALLED : status->state;
}

static void insert_incident(struct incident *list, const struct incident *incident)
{
    size_t dropped = 0;
    while (dropped < INCIDENTS_KEPT - 1 && strcmp(list[dropped].message, incident->message) != 0)
        dropped++;
    if (list[dropped].time > incident->time)
        return;
    size_t at = dropped;
    for (; at > 0 && list[at - 1].time <= incident->time; at--)
        list[at] = list[at - 1];
    list[at] = *incident;
}

void status_note(struct status *status, enum fault kind, const char *message, usec_t wall)
{
    struct incident incident = { .time = wall, .kind = kind };
    scoped(char) printable = text_printable(slice_of(message));
    text_copy(incident.message, sizeof incident.message, printable);
    insert_incident(status->incidents, &incident);
}

void status_time_delivery(struct status *status, usec_t took, uint64_t events)
{
    for (size_t i = 0; i < DELIVERY_BUCKETS; i++)
        status->delivery.within[i] += took <= delivery_bounds[i] ? events : 0;
    status->delivery.count += events;
    status->delivery.sum += took * (usec_t)events;
}

void status_add(struct status *total, const struct status *part)
{
    total->published += part->published;
    total->repeated += part->repeated;
    total->partitions += part->partitions;
    total->retries += part->retries;
    total->dead_letters += part->dead_letters;
    total->cleaned += part->cleaned;
    total->late_rows += part->late_rows;
    if (*part->waits_for)
        memcpy(total->waits_for, part->waits_for, sizeof total->waits_for);
    for (size_t kind = 0; kind < FAULT_KINDS; kind++)
        total->errors[kind] += part->errors[kind];
    for (size_t i = 0; i < DELIVERY_BUCKETS; i++)
        total->delivery.within[i] += part->delivery.within[i];
    total->delivery.count += part->delivery.count;
    total->delivery.sum += part->delivery.sum;
    if (part->has_backlog)
        total->backlog = part->backlog;

    for (size_t i = 0; i < status_held_shown(part) && total->held + i < HELD_SHOWN; i++)
        total->longest_held[total->held + i] = part->longest_held[i];
    total->held += part->held;
    array_foreach(incident, part->incidents, INCIDENTS_KEPT)
        if (incident->time)
            insert_incident(total->incidents, incident);
}

static int64_t backlog_of(const struct status *status)
{
    return status->has_backlog ? status->backlog.rows : -1;
}

static uint64_t events_moved(const struct status *status)
{
    return status->published + status->repeated + status->dead_letters;
}

/* An outage leaves the clock running, so that a worker that keeps falling over does not look well between. */
static bool has_stalled(struct status_board *board, const struct status *status)
{
    const struct status *before = &board->status;
    bool has_work = status->held > 0 || backlog_of(status) > 0 || *status->waits_for;
    bool has_moved = events_moved(status) != events_moved(before) ||
                     (backlog_of(status) >= 0 && backlog_of(status) < backlog_of(before));
    if (has_moved || (!state_is_trouble(status->state) && (!has_work || status->state != STATE_RELAYING)))
        board->still_since = 0;
    else if (has_work)
        board->still_since = board->still_since ?: status->heartbeat;
    return status->state == STATE_RELAYING && board->stall_after && board->still_since &&
           status->heartbeat - board->still_since >= board->stall_after;
}

static void explain_stall(struct status *status, usec_t duration)
{
    const char *cause = *status->waits_for ? status->waits_for
                        : status->held > 0 ? status->longest_held[0].reason
                                           : "events wait";
    error_set(&status->trouble, FAULT_OUTAGE, "nothing has moved for over %" PRId64 " s: %s",
              duration / SECOND, cause);
    if (status->held > 0)
        error_hint(&status->trouble, "`outboxd status` shows what is held");
}

void status_post(struct status_board *board, const struct status *status)
{
    pthread_mutex_lock(&board->mutex);
    bool was_stalled = board->status.is_stalled;
    bool is_stalled = has_stalled(board, status);
    board->status = *status;
    board->status.is_stalled = is_stalled;
    if (is_stalled)
        explain_stall(&board->status, board->stall_after);
    pthread_mutex_unlock(&board->mutex);

    /* Only this thread writes to the board. */
    if (is_stalled && !was_stalled)
        log_line(LEVEL_ERROR, board->status.trouble.hint, "stalled: %s", board->status.trouble.message);
    else if (was_stalled && !is_stalled && status->state == STATE_RELAYING)
        log_info("no longer stalled");
}

void status_read(struct status_board *board, struct status *status)
{
    pthread_mutex_lock(&board->mutex);
    *status = board->status;
    pthread_mutex_unlock(&board->mutex);
}

struct schema_figures *schema_figures_new(void)
{
    struct arena *arena = arena_new();
    struct schema_figures *figures = arena_array(arena, struct schema_figures, 1);
    figures->arena = arena;
    figures->holders = 1;
    return figures;
}

void schema_figures_free(struct schema_figures *figures)
{
    if (figures && --figures->holders == 0)
        arena_free(figures->arena);
}

void status_post_figures(struct status_board *board, struct schema_figures *figures)
{
    pthread_mutex_lock(&board->mutex);
    struct schema_figures *replaced = board->figures;
    board->figures = figures;
    pthread_mutex_unlock(&board->mutex);
    schema_figures_free(replaced);
}

struct schema_figures *status_read_figures(struct status_board *board)
{
    pthread_mutex_lock(&board->mutex);
    struct schema_figures *figures = board->figures;
    if (figures)
        figures->holders++;
    pthread_mutex_unlock(&board->mutex);
    return figures;
}

void status_beat(struct status_board *board)
{
    status_beat_at(board, clock_now());
}

void status_beat_at(struct status_board *board, usec_t time)
{
    pthread_mutex_lock(&board->mutex);
    board->status.heartbeat = time;
    pthread_mutex_unlock(&board->mutex);
}

usec_t status_last_beat(struct status_board *board)
{
    pthread_mutex_lock(&board->mutex);
    usec_t heartbeat = board->status.heartbeat;
    pthread_mutex_unlock(&board->mutex);
    return heartbeat;
}
