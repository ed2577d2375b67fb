#include "postgres/pooling.h"

DEFINE_SCOPED(PGconn, PQfinish)

static const char pid_sql[] = "SELECT pg_backend_pid()";

/* A pooler logs in by itself, and then sets each client's name. PostgreSQL shortens a name, and escapes it.
 */
static const char login_sql[] = "SELECT (extract(epoch FROM clock_timestamp() - backend_start) * 1e6)::int8, "
                                "       (SELECT substring(setting FROM '^[^?\\\\]*') FROM pg_settings "
                                "        WHERE name = 'application_name' AND source = 'client') "
                                "FROM pg_stat_activity WHERE pid = pg_backend_pid()";

static bool ask_pid(PGconn *conn, const struct pg_options *options, int64_t *pid, struct error *err)
{
    scoped(PGresult) answer = pg_ask(conn, options, pid_sql, err);
    *pid = answer ? result_int(answer, 0, 0) : 0;
    return answer != NULL;
}

static bool was_started_for(PGconn *conn, usec_t dialled_at, const PGresult *login)
{
    if (PQntuples(login) != 1 || !result_text(login, 0, 1))
        return false;
    scoped_struct(arena) arena = arena_new();
    const char *ours = pg_dialled(conn, arena, "application_name");
    ours = *ours ? ours : pg_dialled(conn, arena, "fallback_application_name");
    const char *its = result_text(login, 0, 1);
    usec_t age = result_int(login, 0, 0);
    return *its && strncmp(ours, its, strlen(its)) == 0 && age > 0 && age <= clock_now() - dialled_at;
}

/* A pooler would lend the idle backend to a client just like the first, or else move the first to another. */
static bool keeps_backend(PGconn *conn, const struct pg_options *options, int64_t pid, bool *keeps,
                          struct error *err)
{
    struct property same_server[] = {
        { "host", PQhost(conn) },
        { "hostaddr", PQhostaddr(conn) },
        { "port", PQport(conn) },
        { "target_session_attrs", "any" },
    };
    scoped(PGconn) rival = pg_dial_with(options, (struct properties){ same_server, LENGTH(same_server) });
    scoped(PGresult) begun = pg_ask(rival, options, "BEGIN", err);
    int64_t rivals = 0;
    int64_t again = 0;
    bool asked = begun && ask_pid(rival, options, &rivals, err) &&
                 (rivals == pid || ask_pid(conn, options, &again, err));
    *keeps = again == pid;
    if (!asked)
        error_hint(err, "a second connection tells a proxy from a pooler; \"pooled: true\" does without it");
    return asked;
}

bool pooling_detect(PGconn *conn, const struct pg_options *options, usec_t dialled_at, bool *pooled,
                    struct error *err)
{
    int64_t pid;
    if (!ask_pid(conn, options, &pid, err))
        return false;
    *pooled = pid != PQbackendPID(conn);
    if (!*pooled)
        return true;

    scoped(PGresult) login = pg_ask(conn, options, login_sql, err);
    bool keeps = false;
    if (!login ||
        (was_started_for(conn, dialled_at, login) && !keeps_backend(conn, options, pid, &keeps, err)))
        return false;
    *pooled = !keeps;
    return true;
}
