#include "postgres/lockers.h"

#include <poll.h>

#include "base/text.h"
#include "login/aws.h"

/*
 * Behind a proxy the waiter's process id is made up, and its name finds it. A session that is queued for a
 * lock blocks those behind it, so the cause may be one step further. Process 0 is a prepared transaction.
 */
#define LOCKERS_SQL                                                                                 \
    "WITH ours AS (SELECT pid FROM pg_stat_activity WHERE usename = session_user "                  \
    "              AND application_name = current_setting('application_name')), "                   \
    "waits AS (SELECT * FROM pg_locks JOIN ours USING (pid) WHERE NOT granted "                     \
    "          AND (pid = %1$d OR %1$d NOT IN (TABLE ours)) LIMIT 1), "                             \
    "names AS (SELECT pid, format('process %%s (%%s)', pid, "                                       \
    "                             concat_ws(', ', usename, nullif(application_name, ''))) AS name " \
    "          FROM pg_stat_activity UNION SELECT 0, 'a prepared transaction') "                    \
    "SELECT format('waiting for a lock%%s, behind %%s', ' on ' || waits.relation::regclass, "       \
    "              first.name || coalesce(', which waits for ' || second.name, '')) "               \
    "FROM waits CROSS JOIN unnest(pg_blocking_pids(waits.pid)) AS blocker "                         \
    "JOIN names first ON first.pid = blocker "                                                      \
    "LEFT JOIN names second ON second.pid = (pg_blocking_pids(blocker))[1] "                        \
    "ORDER BY second.pid NULLS FIRST LIMIT 1"

static PGconn *start_twin(const struct pg *pg)
{
    scoped_struct(arena) arena = arena_new();
    PGconn *conn = pg->conn;
    const char *token =
        postgres_aws(pg->keywords).iam ? aws_rds_password(pg->keywords, arena, &(struct error){ 0 }) : NULL;
    PQconninfoOption *options = must(PQconninfo(conn));
    size_t count = 0;
    while (options[count].keyword)
        count++;
    const char **names = arena_array(arena, const char *, count + 1);
    const char **values = arena_array(arena, const char *, count + 1);
    for (size_t i = 0; i < count; i++) {
        names[i] = options[i].keyword;
        values[i] = strcmp(names[i], "host") == 0       ? PQhost(conn)
                    : strcmp(names[i], "hostaddr") == 0 ? PQhostaddr(conn)
                    : strcmp(names[i], "port") == 0     ? PQport(conn)
                    : strcmp(names[i], "password") == 0 ? token ?: options[i].val
                                                        : options[i].val;
    }
    PGconn *twin = must(PQconnectStartParams(names, values, false));
    PQconninfoFree(options);
    return twin;
}

char *lockers_describe(const struct pg *waiter, const struct stop *stop, usec_t deadline)
{
    scoped(PGconn) conn = start_twin(waiter);
    for (PostgresPollingStatusType step = PGRES_POLLING_WRITING; step != PGRES_POLLING_OK;
         step = PQconnectPoll(conn))
        if (PQstatus(conn) == CONNECTION_BAD ||
            !stop_wait(stop, PQsocket(conn), step == PGRES_POLLING_READING ? POLLIN : POLLOUT, deadline))
            return NULL;

    struct error unimportant;
    scoped(char) sql = text_format(LOCKERS_SQL, PQbackendPID(waiter->conn));
    struct pg_options options = { .timeout = deadline - clock_now(), .stop = stop };
    scoped(PGresult) found = pg_ask(conn, &options, sql, &unimportant);
    return found && PQntuples(found) > 0 ? text_format("%s", result_text(found, 0, 0)) : NULL;
}

static const char table_locker_sql[] =
    "SELECT format('waiting for a lock on %s, behind %s', relation::regclass, "
    "              CASE WHEN pid IS NULL THEN 'a prepared transaction' ELSE format('process %s (%s)', pid, "
    "                   concat_ws(', ', usename, nullif(application_name, ''))) END) "
    "FROM pg_locks LEFT JOIN pg_stat_activity USING (pid) "
    "WHERE relation = to_regclass($1) AND mode ~ '^(Share|ShareRowExclusive|Exclusive|AccessExclusive)Lock$' "
    "  AND database = (SELECT oid FROM pg_database WHERE datname = current_database()) "
    "ORDER BY granted DESC LIMIT 1";

bool lockers_check_table(struct pg *pg, const char *table, struct error *err)
{
    scoped(PGresult) found = pg_query(pg, table_locker_sql, PARAMS(param_text(table)), err);
    if (!found || PQntuples(found) == 0)
        return true;
    error_set(err, FAULT_OUTAGE, "%s", result_text(found, 0, 0));
    err->is_blocked = true;
    return error_hint(err, "let that transaction finish, or end it");
}
