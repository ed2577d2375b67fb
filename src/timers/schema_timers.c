#include "timers/schema_timers.h"

#include <sys/param.h>

#include "observe/log.h"
#include "postgres/schema.h"

#define TICK (200 * MILLISECOND)
#define SURVEY_INTERVAL (2 * SECOND)
#define EXPECTANT_WAIT SECOND
#define IDLE_WAIT (10 * SECOND)

enum {
    REST_PER_SURVEY = 20, /* times as long as it took */
    TIMERS_BATCH = 1000,  /* that of run_timers(): with less done than this, nothing more was due */
};

static const char figures_sql[] =
    "SELECT family, type, help, suffix, saga, outcome, le, value::text FROM outboxd.figures()";

struct session {
    struct timers_job job;
    struct pg *pg; /* NULL unless there is a schema */
    usec_t next_survey;
    struct error trouble; /* as last logged */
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

static bool measure(struct session *session, struct error *err)
{
    PGresult *rows = transact(session->pg, figures_sql, err);
    if (!rows)
        return false;
    struct schema_figures *figures = figures_of(session->pg);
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
    status_post_figures(session->job.board, figures);
    return true;
}

static void disconnect(struct session *session, const struct error *cause)
{
    struct schema_figures *figures = cause && session->pg ? figures_of(session->pg) : NULL;
    if (figures)
        figures->error = arena_format(figures->arena, "%s", cause->message);
    status_post_figures(session->job.board, figures);
    pg_free(take(session->pg));
    session->next_survey = 0;
}

/* Leaves `rest` alone where there is no schema. */
static bool step(struct session *session, usec_t *rest, struct error *err)
{
    if (!session->pg && !(session->pg = open_database(session->job.database, session->job.stop, err)))
        return false;
    bool surveys = clock_now() >= session->next_survey;
    bool found = true;
    if (surveys && !find_schema(session->pg, &found, err))
        return false;
    if (!found) {
        disconnect(session, NULL);
        return true;
    }

    int64_t done;
    if (!run_due(session->pg, &done, err))
        return false;
    usec_t started = clock_now();
    if (surveys && session->job.measures && !measure(session, err))
        return false;
    if (surveys)
        session->next_survey = clock_now() + MAX(SURVEY_INTERVAL, REST_PER_SURVEY * (clock_now() - started));
    *rest = done >= TIMERS_BATCH ? 0 : TICK;
    return true;
}

static void suffer(struct session *session, const struct error *err)
{
    /* That the server is out of reach, its outboxes and inboxes report. */
    bool is_ours = session->pg && !session->pg->broken;
    if (is_ours && strcmp(err->message, session->trouble.message) != 0)
        log_line(LEVEL_WARN, err->hint, "the timers of database \"%s\" do not run: %s; will keep trying",
                 PQdb(session->pg->conn), err->message);
    session->trouble = *err;
    disconnect(session, is_ours ? err : NULL);
}

void schema_timers_run(struct timers_job job)
{
    struct session session = { .job = job };
    bool expects_schema = job.database->needs_schema;
    /* The outboxes come first, should the server be short of connections. */
    stop_wait(job.stop, -1, 0, clock_now() + (expects_schema ? 0 : EXPECTANT_WAIT));
    while (!stop_requested(job.stop)) {
        struct error err;
        usec_t rest = expects_schema ? EXPECTANT_WAIT : IDLE_WAIT;
        if (step(&session, &rest, &err))
            session.trouble = (struct error){ 0 };
        else if (!stop_requested(job.stop))
            suffer(&session, &err);
        expects_schema |= session.pg != NULL;
        status_beat(job.board);
        stop_wait(job.stop, -1, 0, clock_now() + rest);
    }
    disconnect(&session, NULL);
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
