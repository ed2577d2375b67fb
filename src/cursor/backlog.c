#include "cursor/backlog.h"

#include <inttypes.h>
#include <sys/param.h>
#include <utlist.h>

#include "source/backlog.h"

/* By topic, which names one cursor across reloads. */
static struct posting {
    struct posting *next;
    struct cursor_progress progress;
    bool is_known;
    char topic[];
} * postings;
static pthread_mutex_t postings_lock = PTHREAD_MUTEX_INITIALIZER;

static struct posting *lock_posting(const struct outbox_config *outbox)
{
    pthread_mutex_lock(&postings_lock);
    struct posting *posting;
    LL_FOREACH(postings, posting)
        if (strcmp(posting->topic, outbox->cursor.topic) == 0)
            return posting;
    size_t size = strlen(outbox->cursor.topic) + 1;
    posting = must(calloc(1, sizeof *posting + size));
    memcpy(posting->topic, outbox->cursor.topic, size);
    LL_PREPEND(postings, posting);
    return posting;
}

void progress_post(const struct outbox_config *outbox, struct cursor_progress progress)
{
    struct posting *posting = lock_posting(outbox);
    posting->progress = progress;
    posting->is_known = true;
    pthread_mutex_unlock(&postings_lock);
}

void progress_withdraw(const struct outbox_config *outbox)
{
    lock_posting(outbox)->is_known = false;
    pthread_mutex_unlock(&postings_lock);
}

static bool read_progress(const struct outbox_config *outbox, struct cursor_progress *progress)
{
    const struct posting *posting = lock_posting(outbox);
    *progress = posting->progress;
    bool is_known = posting->is_known;
    pthread_mutex_unlock(&postings_lock);
    return is_known;
}

const char *progress_condition(struct arena *arena, const struct mapping *mapping, const char *pending,
                               struct cursor_progress progress)
{
    return arena_format(
        arena, "(%1$s >= %2$" PRId64 " AND (%1$s = %2$" PRId64 " OR %1$s > %3$" PRId64 ") AND (%4$s))",
        mapping->id.items[0]->sql, progress.first_unsent, progress.read_to,
        sql_fragment(arena, pending ?: "true"));
}

bool progress_measure(struct pg *pg, const struct outbox_config *outbox, const struct mapping *mapping,
                      struct cursor_progress progress, struct backlog *backlog, struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    struct outbox_config narrowed = *outbox;
    narrowed.pending.text = progress_condition(arena, mapping, outbox->pending.text, progress);
    if (!backlog_measure(pg, &narrowed, backlog, err))
        return false;
    backlog->rows += (int64_t)MAX(progress.unsent, 1) - 1;
    return true;
}

struct measurer {
    struct pg *pg;
    const struct outbox_config *outbox;
    const struct mapping *mapping;
    int64_t first;
    usec_t first_seen;
};

static void *prepare(struct pg *pg, struct arena *arena, const struct outbox_config *outbox,
                     struct error *err)
{
    struct outbox_config *needed = arena_array(arena, struct outbox_config, 1);
    *needed = (struct outbox_config){ .table = outbox->table, .id = outbox->id, .time_zone.text = "UTC" };
    struct measurer *measurer = arena_array(arena, struct measurer, 1);
    *measurer = (struct measurer){ pg, outbox, mapping_new(pg, arena, needed, err), .first = NO_ID };
    return measurer->mapping ? measurer : NULL;
}

static bool step(void *prepared, struct status *status, usec_t *pause, struct error *err)
{
    struct measurer *measurer = prepared;
    struct cursor_progress progress;
    usec_t started = clock_now();
    *pause = BACKLOG_INTERVAL / 4;
    status->has_backlog = read_progress(measurer->outbox, &progress) && measurer->mapping->id.count > 0;
    if (!status->has_backlog)
        return true;
    status->has_backlog =
        progress_measure(measurer->pg, measurer->outbox, measurer->mapping, progress, &status->backlog, err);
    if (progress.first_unsent != measurer->first)
        measurer->first_seen = started;
    measurer->first = status->backlog.rows > 0 ? progress.first_unsent : NO_ID;
    if (status->has_backlog && status->backlog.oldest_age < 0)
        status->backlog.oldest_age = clock_now() - measurer->first_seen;
    *pause = backlog_pause(started);
    return status->has_backlog;
}

struct task *cursor_backlog_task_new(const struct outbox_config *outbox)
{
    static const struct periodic_work work = { "backlog", "measuring the backlog", prepare, step };
    return periodic_task_new(&work, outbox);
}
