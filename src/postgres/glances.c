#include "postgres/glances.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
    IN_ONE_TRANSACTION = 40, /* each takes several of the server's locks */
    MOST_UNUSED = 200,
};

static const char haste_sql[] =
    "SELECT set_config('lock_timeout', '1', true), set_config('statement_timeout', '100', true), "
    "       set_config('TimeZone', $1, true)";

void glancer_reset(struct glancer *glancer)
{
    glancer->forgotten_to = glancer->last_statement;
    glancer->unused = 0;
}

void glancer_forget(struct glancer *glancer, struct glance *glance)
{
    glancer->unused += glance->statement > glancer->forgotten_to;
    glance->statement = 0;
    free(take(glance->sql));
}

/* Gives the number of results that it will have. */
static size_t send_one(struct glancer *glancer, struct pg *pg, struct glance *glance)
{
    /* That literal is read when the statement is parsed. */
    if (pg->pooled || strcasestr(glance->sql, "'now'")) {
        pg_queue(pg, glance->sql, NULL);
        return 1;
    }
    bool is_new = glance->statement <= glancer->forgotten_to;
    if (is_new)
        glance->statement = ++glancer->last_statement;
    char name[32];
    snprintf(name, sizeof name, "glance %" PRIu64, glance->statement);
    pg->broken = pg->broken || (is_new && !PQsendPrepare(pg->conn, name, glance->sql, 0, NULL)) ||
                 !PQsendQueryPrepared(pg->conn, name, 0, NULL, NULL, NULL, 1);
    return 1 + is_new;
}

/* Gives how many it has answered: all up to the first that fails. */
static size_t run_some(struct glancer *glancer, struct pg *pg, struct glance **glances, size_t count,
                       struct error *err)
{
    size_t ends[IN_ONE_TRANSACTION];
    int rows[2 * IN_ONE_TRANSACTION];
    struct row_counts counts = { rows, LENGTH(rows), 0 };
    const char *zone = (*glances)->time_zone;
    pg_begin(pg);
    size_t sent = 0;
    uint64_t first_new = glancer->last_statement + 1;
    if (pg_execute(pg, haste_sql, PARAMS(param_text(zone ?: "UTC")), err)) {
        for (; sent < MIN(count, IN_ONE_TRANSACTION) &&
               slice_equal(slice_of(glances[sent]->time_zone), slice_of(zone));
             sent++)
            ends[sent] = (sent > 0 ? ends[sent - 1] : 0) + send_one(glancer, pg, glances[sent]);
        pg_send(pg);
        pg_receive_counts(pg, &counts, err);
    }
    pg_rollback(pg);

    size_t done = 0;
    for (; done < sent && ends[done] <= counts.count; done++)
        glances[done]->seen = rows[ends[done] - 1] > 0 ? SEEN_ROWS : SEEN_NOTHING;
    for (size_t i = done; i < sent; i++)
        if (glances[i]->statement >= first_new)
            glances[i]->statement = 0;
    if (done < sent)
        glances[done++]->seen = SEEN_TROUBLE;
    return pg->broken ? 0 : done;
}

bool glancer_run(struct glancer *glancer, struct pg *pg, struct glance **glances, size_t count,
                 struct error *err)
{
    if (glancer->unused > MOST_UNUSED) {
        glancer_reset(glancer);
        if (!pg_execute(pg, "DEALLOCATE ALL", NULL, err))
            return false;
    }
    for (size_t at = 0, done; at < count; at += done)
        if (!(done = run_some(glancer, pg, glances + at, count - at, err)))
            return error_wrap(err, "looking for rows");
    return true;
}
