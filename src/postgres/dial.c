#include "postgres/dial.h"

#define USUAL_PORT "5432" /* libpq ignores an empty value, which would leave the whole list in force */

static bool ask_if_writable(PGconn *conn, const struct pg_options *options, bool *writable, struct error *err)
{
    const char *sql = options->only_reads ? "SELECT pg_is_in_recovery()"
                                          : "SELECT current_setting('transaction_read_only')::bool";
    scoped(PGresult) answer = pg_ask(conn, options, sql, err);
    *writable = answer && !result_bool(answer, 0, 0);
    return answer != NULL;
}

/* libpq gives no code for this. Its messages are in English, since nothing calls setlocale(). */
static bool was_refused_as_read_only(const PGconn *conn)
{
    return strstr(PQerrorMessage(conn), "session is read-only") ||
           strstr(PQerrorMessage(conn), "server is in hot standby mode");
}

/* A list of one serves every host. */
static const char *item(struct arena *arena, const char *list, size_t position)
{
    if (!strchr(list, ','))
        return list;
    for (; position > 0 && list; position--)
        list = strchr(list, ',') ? strchr(list, ',') + 1 : NULL;
    return list ? arena_format(arena, "%.*s", (int)strcspn(list, ","), list) : NULL;
}

static PGconn *try_each_host(PGconn *first, const struct pg_options *options)
{
    scoped_struct(arena) arena = arena_new();
    const char *wanted = pg_dialled(first, arena, "target_session_attrs");
    if (strcmp(wanted, "read-write") != 0 && strcmp(wanted, "primary") != 0)
        return NULL;
    const char *hosts = pg_dialled(first, arena, "host");
    const char *addresses = pg_dialled(first, arena, "hostaddr");
    const char *ports = pg_dialled(first, arena, "port");
    size_t count = 1;
    for (const char *at = *addresses ? addresses : hosts; *at; at++)
        count += *at == ',';
    if (count == 1 && PQstatus(first) == CONNECTION_OK)
        return NULL;

    for (size_t i = 0; i < count && !stop_requested(options->stop); i++) {
        const char *port = item(arena, ports, i);
        struct property one[] = {
            { "host", item(arena, hosts, i) },
            { "hostaddr", item(arena, addresses, i) },
            { "port", port && *port ? port : USUAL_PORT },
            { "target_session_attrs", "any" },
        };
        struct error the_first_says_more;
        scoped(PGconn) conn =
            pg_dial_with(options, (struct properties){ one, LENGTH(one) }, &the_first_says_more);
        bool writable;
        if (ask_if_writable(conn, options, &writable, &the_first_says_more) && writable)
            return take(conn);
    }
    return NULL;
}

PGconn *primary_dial(const struct pg_options *options, struct error *err)
{
    scoped(PGconn) conn = pg_dial(options, err);
    if (!conn)
        return NULL;
    bool in_doubt = PQstatus(conn) == CONNECTION_OK || was_refused_as_read_only(conn);
    bool writable;
    bool answered = ask_if_writable(conn, options, &writable, err);
    PGconn *better = in_doubt && !writable ? try_each_host(conn, options) : NULL;
    return better ?: answered ? take(conn) : NULL;
}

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
    return *its && text_starts_with(ours, its) && age > 0 && age <= clock_now() - dialled_at;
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
    scoped(PGconn) second =
        pg_dial_with(options, (struct properties){ same_server, LENGTH(same_server) }, err);
    scoped(PGresult) begun = second ? pg_ask(second, options, "BEGIN", err) : NULL;
    int64_t second_pid = 0;
    int64_t again = 0;
    bool asked = begun && ask_pid(second, options, &second_pid, err) &&
                 (second_pid == pid || ask_pid(conn, options, &again, err));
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
