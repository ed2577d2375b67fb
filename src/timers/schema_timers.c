#include "timers/schema_timers.h"

#include <sys/param.h>

#include "postgres/schema.h"

#define TICK (200 * MILLISECOND)
#define SURVEY_INTERVAL (2 * SECOND)
#define SCHEMA_WAIT SECOND
#define NO_SCHEMA_WAIT (10 * SECOND)

enum {
    PAUSE_PER_SURVEY = 20, /* times as long as it took */
    TIMERS_BATCH = 1000,   /* that of run_timers(): with less done than this, nothing more was due */
};

static const char figures_sql[] =
    "SELECT family, type, help, suffix, saga, outcome, le, value::text FROM outboxd.figures()";

struct timers {
    struct task task;
    const struct database_config *database;
    bool measures;
    usec_t retry_interval;
    struct pg *pg; /* NULL unless there is a schema */
    usec_t next_survey;
};

static struct pg *open_database(const struct database_config *database, const struct stop *stop,
                                struct error *err)
{
    struct pg_options options = { .keywords = database->postgres,
                                  .purpose = "(timers)",
                                  .pooled = database->pooled,
                                  .timeout = TIMERS_TIMEOUT,
                                  .stop = stop };
    return pg_connect(&options, err);
}

static bool find_schema(struct pg *pg, bool *found, struct error *err)
{
    int version;
    if (!schema_find(pg, &version, err))
        return false;
    *found = version != SCHEMA_ABSENT;
    return !*found || schema_check_version(version, err);
}

static PGresult *transact(struct pg *pg, const char *sql, struct error *err)
{
    pg_begin(pg);
    scoped(PGresult) result = pg_query(pg, sql, NULL, err);
    if (result && pg_commit(pg, err))
        return take(result);
    pg_rollback(pg);
    if (err->kind == FAULT_OUTBOX && !*err->hint)
        schema_hint_at_grant(pg, err);
    return NULL;
}

static bool run_due(struct pg *pg, int64_t *done, struct error *err)
{
    scoped(PGresult) result = transact(pg, "SELECT outboxd.run_timers()", err);
    *done = result ? result_int(result, 0, 0) : 0;
    return result != NULL;
}

static struct schema_figures *figures_of(const struct pg *pg)
{
    struct schema_figures *figures = schema_figures_new();
    figures->server = arena_format(figures->arena, "%s:%s", PQhost(pg->conn), PQport(pg->conn));
    figures->database = arena_format(figures->arena, "%s", PQdb(pg->conn));
    return figures;
}

static bool measure(struct timers *timers, struct error *err)
{
    PGresult *rows = transact(timers->pg, figures_sql, err);
    if (!rows)
        return false;
    struct schema_figures *figures = figures_of(timers->pg);
    result_keep(figures->arena, rows);
    figures->samples = arena_array(figures->arena, struct schema_sample, (size_t)PQntuples(rows));
    for (int row = 0; row < PQntuples(rows); row++)
        figures->samples[figures->count++] = (struct schema_sample){
            .family = result_text(rows, row, 0),
            .type = result_text(rows, row, 1),
            .help = result_text(rows, row, 2),
            .suffix = result_text(rows, row, 3),
            .saga = result_text(rows, row, 4),
            .outcome = result_text(rows, row, 5),
            .le = result_text(rows, row, 6),
            .value = strtod(result_text(rows, row, 7), NULL),
        };
    status_post_figures(timers->task.board, figures);
    return true;
}

static void disconnect(struct timers *timers, const struct error *cause)
{
    struct schema_figures *figures = cause && timers->pg ? figures_of(timers->pg) : NULL;
    if (figures)
        figures->error = arena_format(figures->arena, "%s", cause->message);
    status_post_figures(timers->task.board, figures);
    pg_free(take(timers->pg));
    timers->next_survey = 0;
}

static bool step(struct task *task, struct error *err)
{
    struct timers *timers = (struct timers *)task;
    if (!timers->pg && !(timers->pg = open_database(timers->database, task->stop, err)))
        return false;
    bool surveys = clock_now() >= timers->next_survey;
    bool found = true;
    if (surveys && !find_schema(timers->pg, &found, err))
        return false;
    if (!found) {
        disconnect(timers, NULL);
        task->wake.at = clock_now() + timers->retry_interval;
        return true;
    }

    int64_t done;
    if (!run_due(timers->pg, &done, err))
        return false;
    usec_t started = clock_now();
    if (surveys && timers->measures && !measure(timers, err))
        return false;
    if (surveys)
        timers->next_survey = clock_now() + MAX(SURVEY_INTERVAL, PAUSE_PER_SURVEY * (clock_now() - started));
    timers->retry_interval = SCHEMA_WAIT;
    task->wake.at = done >= TIMERS_BATCH ? 0 : clock_now() + TICK;
    return true;
}

static struct retry recover(struct task *task, struct error *err)
{
    struct timers *timers = (struct timers *)task;
    /* That the server is out of reach, its outboxes and inboxes report. */
    bool is_ours = timers->pg && !timers->pg->broken;
    struct error cause = *err;
    if (is_ours)
        error_wrap(err, "the timers of database \"%s\" do not run", PQdb(timers->pg->conn));
    disconnect(timers, is_ours ? &cause : NULL);
    return (struct retry){ .extra = timers->retry_interval, .is_quiet = !is_ours };
}

static void free_timers(struct task *task)
{
    disconnect((struct timers *)task, NULL);
    free(task);
}

struct task *schema_timers_new(const struct database_config *database, bool measures)
{
    static const struct task_type type = { step, .recover = recover, .free = free_timers,
                                           .is_auxiliary = true };
    struct timers *timers = allocate(struct timers, 1);
    *timers = (struct timers){ .task.type = &type,
                               .database = database,
                               .measures = measures,
                               .retry_interval = database->needs_schema ? SCHEMA_WAIT : NO_SCHEMA_WAIT };
    /* The outboxes come first, should the server be short of connections. */
    timers->task.wake.at = database->needs_schema ? 0 : clock_now() + SCHEMA_WAIT;
    return &timers->task;
}

bool schema_timers_catch_up(const struct database_config *database, usec_t deadline, struct error *err)
{
    scoped_struct(pg) pg = open_database(database, NULL, err);
    bool found;
    if (!pg || !find_schema(pg, &found, err))
        return false;
    for (int64_t done = found; done > 0 && clock_now() < deadline;)
        if (!run_due(pg, &done, err))
            return false;
    return true;
}
