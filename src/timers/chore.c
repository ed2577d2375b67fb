#include "timers/chore.h"

#include <sys/param.h>

#include "base/backoff.h"
#include "observe/log.h"

#define LONGEST_RETRY_WAIT (15 * SECOND)

struct session {
    const struct chore *chore;
    const struct outbox_config *outbox;
    const struct stop *stop;
    struct status_board *board;
    struct pg *pg; /* NULL while there is no connection */
    struct arena *arena;
    void *prepared;
    unsigned failures; /* in a row */
    struct status status;
};

static const char extent_sql[] =
    "SELECT sum(pages)::int8, max(pages), count(*) FROM ("
    "  SELECT pg_relation_size(relid) / current_setting('block_size')::int8 AS pages FROM ("
    "    SELECT relid FROM pg_partition_tree($1::regclass) UNION SELECT $1::regclass) AS tree) AS sizes "
    "WHERE pages > 0";

bool chore_measure_table(struct pg *pg, const struct table *table, struct extent *extent, struct error *err)
{
    scoped(PGresult) result = pg_query(pg, extent_sql, PARAMS(param_text(table->sql)), err);
    if (result)
        *extent =
            (struct extent){ result_int(result, 0, 0), result_int(result, 0, 1), result_int(result, 0, 2) };
    return result != NULL;
}

struct pg *chore_connect(const struct chore *chore, const struct outbox_config *outbox,
                         const struct stop *stop, struct error *err)
{
    scoped(char) purpose = text_format("%s (%s)", outbox->name, chore->name);
    struct pg_options options = { .keywords = outbox->postgres,
                                  .purpose = purpose,
                                  .pooled = outbox->pooled,
                                  .time_zone = outbox->time_zone,
                                  .timeout = CHORE_TIMEOUT,
                                  .stop = stop };
    return pg_connect(&options, err);
}

static void disconnect(struct session *session)
{
    pg_free(take(session->pg));
    arena_free(take(session->arena));
    session->prepared = NULL;
}

static bool step(struct session *session, usec_t *rest, struct error *err)
{
    if (!session->pg) {
        if (!(session->pg = chore_connect(session->chore, session->outbox, session->stop, err)))
            return false;
        session->arena = arena_new();
        pg_begin(session->pg);
        session->prepared = session->chore->prepare(session->pg, session->arena, session->outbox, err);
        pg_rollback(session->pg);
    }
    return session->prepared && session->chore->step(session->prepared, &session->status, rest, err);
}

static void suffer(struct session *session, struct error *err)
{
    error_wrap(err, "%s", session->chore->doing);
    /* That the server is out of reach, the relay itself reports. */
    if (session->pg && !session->pg->broken) {
        if (session->failures == 0 || strcmp(err->message, session->status.trouble.message) != 0)
            log_line(LEVEL_WARN, err->hint, "%s; will keep trying", err->message);
        enum fault kind = err->kind == FAULT_OUTAGE ? FAULT_OUTAGE : FAULT_OUTBOX;
        session->status.errors[kind]++;
        status_note(&session->status, kind, err->message, clock_wall());
    }
    session->failures++;
    session->status.trouble = *err;
    session->status.has_backlog = false;
    /* The table may have changed, so the next try looks at it anew. */
    disconnect(session);
}

static void rest_until(struct session *session, usec_t until)
{
    struct error unimportant;
    while (clock_now() < until && !stop_requested(session->stop)) {
        status_beat(session->board);
        if (session->pg && !pg_keep_alive(session->pg, &unimportant))
            disconnect(session);
        stop_wait(session->stop, -1, 0, MIN(until, clock_now() + SECOND));
    }
}

void chore_run(const struct chore *chore, const struct outbox_config *outbox, const struct stop *stop,
               struct status_board *board)
{
    struct session session = { .chore = chore, .outbox = outbox, .stop = stop, .board = board };
    unsigned seed = (unsigned)clock_wall();
    while (!stop_requested(stop)) {
        struct error err;
        usec_t rest = 0;
        usec_t started = clock_now();
        if (step(&session, &rest, &err)) {
            session.failures = 0;
        } else if (!stop_requested(stop)) {
            /* A statement that ran into its timeout was costly, and must not come again soon. */
            rest = pg_error_is(&err, SQLSTATE_QUERY_CANCELED) ? 20 * (clock_now() - started) : 0;
            suffer(&session, &err);
            rest += backoff_delay(SECOND, LONGEST_RETRY_WAIT, session.failures, &seed);
        }
        session.status.heartbeat = clock_now();
        status_post(board, &session.status);
        rest_until(&session, clock_now() + rest);
    }
    disconnect(&session);
}
