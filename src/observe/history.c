#include "observe/history.h"

#include <utlist.h>

#include "base/text.h"
#include "observe/json.h"

enum plot {
    PLOT_RATE,
    PLOT_LAG,
    PLOT_BACKLOG,
    PLOT_WAL,
    PLOTS,
};

struct series {
    struct series *next;
    char *name;
    uint64_t published;
    size_t taken;
    double points[HISTORY_POINTS][PLOTS]; /* a ring; negative where unknown */
};

static struct series *detach_or_create(struct history *history, const char *name)
{
    for (struct series *series = history->series; series; series = series->next)
        if (strcmp(series->name, name) == 0) {
            LL_DELETE(history->series, series);
            return series;
        }
    struct series *series = allocate(struct series, 1);
    series->name = text_format("%s", name);
    return series;
}

static void add_point(struct series *series, const struct status *status, usec_t elapsed)
{
    /* The count starts again when a reload restarts the outbox. */
    uint64_t sent = status->published - (status->published >= series->published ? series->published : 0);
    double *point = series->points[series->taken % HISTORY_POINTS];
    point[PLOT_RATE] = series->taken > 0 ? (double)sent * SECOND / (double)elapsed : -1;
    point[PLOT_LAG] = (double)status->backlog.oldest_age / SECOND;
    point[PLOT_BACKLOG] = (double)status->backlog.rows;
    point[PLOT_WAL] = (double)status->backlog.wal_bytes;
    series->published = status->published;
    series->taken++;
}

static void record_each(struct history *history, struct history *next, const struct outbox_overview *boxes,
                        size_t count)
{
    array_foreach(box, boxes, count) {
        struct series *series = detach_or_create(history, box->name);
        add_point(series, &box->status, next->last_taken - history->last_taken);
        LL_APPEND(next->series, series);
    }
}

void history_record(struct history *history, const struct overview *overview, usec_t now)
{
    if (now / HISTORY_STEP == history->last_taken / HISTORY_STEP)
        return;
    struct history next = { .last_taken = now };
    record_each(history, &next, overview->outboxes, overview->outbox_count);
    record_each(history, &next, overview->inboxes, overview->inbox_count);
    history_clear(history);
    *history = next;
}

static json_t *plot_json(const struct series *series, enum plot plot)
{
    json_t *points = json_array();
    for (size_t i = series->taken > HISTORY_POINTS ? series->taken - HISTORY_POINTS : 0; i < series->taken;
         i++)
        json_array_append_new(points, json_known(series->points[i % HISTORY_POINTS][plot]));
    return points;
}

char *history_json(const struct history *history)
{
    json_t *outboxes = json_array();
    for (const struct series *series = history->series; series; series = series->next)
        json_array_append_new(
            outboxes, json_pack("{so so so so so}", "name", json_printable(series->name), "rate",
                                plot_json(series, PLOT_RATE), "lag", plot_json(series, PLOT_LAG), "backlog",
                                plot_json(series, PLOT_BACKLOG), "wal", plot_json(series, PLOT_WAL)));
    return json_finish(
        json_pack("{sI so}", "step_seconds", (json_int_t)(HISTORY_STEP / SECOND), "outboxes", outboxes));
}

void history_clear(struct history *history)
{
    while (history->series) {
        struct series *series = history->series;
        history->series = series->next;
        free(series->name);
        free(series);
    }
}
