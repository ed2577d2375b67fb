#include "observe/status.h"

#include "base/text.h"

const usec_t delivery_bounds[DELIVERY_BUCKETS] = {
    MILLISECOND,       2500,       5 * MILLISECOND, 10 * MILLISECOND, 25 * MILLISECOND,   50 * MILLISECOND,
    100 * MILLISECOND, SECOND / 4, SECOND / 2,      SECOND,           2500 * MILLISECOND, 5 * SECOND,
    10 * SECOND,
};

const char *state_name(enum state state)
{
    static const char *const names[] = {
        [STATE_STARTING] = "starting", [STATE_RELAYING] = "relaying", [STATE_STANDBY] = "standby",
        [STATE_OUTAGE] = "outage",     [STATE_STOPPED] = "stopped",
    };
    return names[state];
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

void status_post(struct status_board *board, const struct status *status)
{
    pthread_mutex_lock(&board->mutex);
    board->status = *status;
    pthread_mutex_unlock(&board->mutex);
}

void status_read(struct status_board *board, struct status *status)
{
    pthread_mutex_lock(&board->mutex);
    *status = board->status;
    pthread_mutex_unlock(&board->mutex);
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
    struct schema_figures *figures = schema_figures_share(board->figures);
    pthread_mutex_unlock(&board->mutex);
    return figures;
}

void status_beat(struct status_board *board)
{
    pthread_mutex_lock(&board->mutex);
    board->status.heartbeat = clock_now();
    pthread_mutex_unlock(&board->mutex);
}

usec_t status_last_beat(struct status_board *board)
{
    pthread_mutex_lock(&board->mutex);
    usec_t heartbeat = board->status.heartbeat;
    pthread_mutex_unlock(&board->mutex);
    return heartbeat;
}
