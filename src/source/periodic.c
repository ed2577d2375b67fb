#include "source/periodic.h"

#define LONGEST_RETRY_WAIT (15 * SECOND)

enum {
    PAUSE_PER_TIMEOUT = 20, /* times as long as the statement ran */
};

struct periodic_task {
    struct task task;
    const struct periodic_work *work;
    const struct outbox_config *outbox;
    struct pg *pg; /* NULL while there is no connection */
    struct arena *arena;
    void *prepared;
    usec_t started; /* the last step */
};

static const char extent_sql[] =
    "SELECT sum(pages)::int8, max(pages), count(*) FROM ("
    "  SELECT pg_relation_size(c.oid) / current_setting('block_size')::int8 AS pages " LEAVES_SQL
    ") AS sizes "
    "WHERE pages > 0";

bool table_extent(struct pg *pg, const struct table *table, struct extent *extent, struct error *err)
{
    scoped(PGresult) result = pg_query(pg, extent_sql, PARAMS(param_text(table->sql)), err);
    if (result)
        *extent =
            (struct extent){ result_int(result, 0, 0), result_int(result, 0, 1), result_int(result, 0, 2) };
    return result != NULL;
}

static bool connect_and_prepare(struct periodic_task *periodic, struct error *err)
{
    const struct outbox_config *outbox = periodic->outbox;
    scoped(char) purpose = text_format("%s (%s)", outbox->name, periodic->work->name);
    struct pg_options options = { .keywords = outbox->postgres,
                                  .purpose = purpose,
                                  .pooled = outbox->pooled,
                                  .time_zone = outbox->time_zone,
                                  .timeout = PERIODIC_TIMEOUT,
                                  .stop = periodic->task.stop,
                                  .lent = outbox->lent_connection,
                                  .only_reads = outbox->only_reads };
    if (!(periodic->pg = pg_connect(&options, err)))
        return false;
    periodic->arena = arena_new();
    pg_begin(periodic->pg);
    periodic->prepared = periodic->work->prepare(periodic->pg, periodic->arena, outbox, err);
    pg_rollback(periodic->pg);
    return periodic->prepared != NULL;
}

static void disconnect(struct periodic_task *periodic)
{
    pg_free(take(periodic->pg));
    arena_free(take(periodic->arena));
}

static bool step(struct task *task, struct error *err)
{
    struct periodic_task *periodic = (struct periodic_task *)task;
    usec_t pause = 0;
    periodic->started = clock_now();
    bool worked = (periodic->pg || connect_and_prepare(periodic, err)) &&
                  periodic->work->step(periodic->prepared, &task->status, &pause, err);
    task->wake.at = clock_now() + pause;
    return worked;
}

/* A lost connection is no reason to do the work early. */
static bool tick(struct task *task, struct error *err)
{
    struct periodic_task *periodic = (struct periodic_task *)task;
    if (periodic->pg && !pg_keep_alive(periodic->pg, err))
        disconnect(periodic);
    return true;
}

static struct retry recover(struct task *task, struct error *err)
{
    struct periodic_task *periodic = (struct periodic_task *)task;
    /* That the server is out of reach, the relay itself reports. */
    struct retry retry = { SECOND, LONGEST_RETRY_WAIT, .is_quiet = !periodic->pg || periodic->pg->broken };
    if (pg_error_is(err, SQLSTATE_QUERY_CANCELED))
        retry.extra = PAUSE_PER_TIMEOUT * (clock_now() - periodic->started);
    error_wrap(err, "%s", periodic->work->doing);
    task->status.has_backlog = false;
    /* The table may have changed, so the next try looks at it anew. */
    disconnect(periodic);
    return retry;
}

static void free_periodic(struct task *task)
{
    disconnect((struct periodic_task *)task);
    free(task);
}

struct task *periodic_task_new(const struct periodic_work *work, const struct outbox_config *outbox)
{
    static const struct task_type type = { step, tick, recover, .free = free_periodic, .is_auxiliary = true };
    struct periodic_task *periodic = allocate(struct periodic_task, 1);
    *periodic =
        (struct periodic_task){ .task = { &type, .log.name = outbox->name }, .work = work, .outbox = outbox };
    return &periodic->task;
}
