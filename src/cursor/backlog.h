/* A cursor's backlog. Only its lane knows the position, and posts it for the task that measures. */
#pragma once

#include "cursor/cursor.h"
#include "loop/task.h"

struct cursor_progress {
    int64_t first_unsent; /* of those that were read; or else the next id to read */
    size_t unsent;
    int64_t read_to;
};

static inline struct cursor_progress cursor_progress(const struct cursor *cursor)
{
    int64_t read_to = cursor->position.read_to;
    return (struct cursor_progress){ cursor->window_count > 0 ? cursor->window->id : read_to + 1,
                                     cursor->window_count, read_to };
}

/* It outlasts the source, since the backlog matters most while that cannot work. */
void progress_post(const struct outbox_config *outbox, struct cursor_progress progress);
void progress_withdraw(const struct outbox_config *outbox);

/* The SQL condition for the first unsent row, and for those that are still to be read. */
const char *progress_condition(struct arena *arena, const struct mapping *mapping, const char *pending,
                               struct cursor_progress progress);

bool progress_measure(struct pg *pg, const struct outbox_config *outbox, const struct mapping *mapping,
                      struct cursor_progress progress, struct backlog *backlog, struct error *err);

struct task *cursor_backlog_task_new(const struct outbox_config *outbox);
