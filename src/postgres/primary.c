#include "postgres/primary.h"

#define USUAL_PORT "5432" /* libpq ignores an empty value, which would leave the whole list in force */

DEFINE_SCOPED(PGconn, PQfinish)

static bool ask_if_writable(PGconn *conn, const struct pg_options *options, bool *writable, struct error *err)
{
    scoped(PGresult) answer =
        pg_ask(conn, options, "SELECT current_setting('transaction_read_only')::bool", err);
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
        scoped(PGconn) conn = pg_dial_with(options, (struct properties){ one, LENGTH(one) });
        struct error the_first_says_more;
        bool writable;
        if (ask_if_writable(conn, options, &writable, &the_first_says_more) && writable)
            return take(conn);
    }
    return NULL;
}

PGconn *primary_dial(const struct pg_options *options, struct error *err)
{
    scoped(PGconn) conn = pg_dial(options);
    bool in_doubt = PQstatus(conn) == CONNECTION_OK || was_refused_as_read_only(conn);
    bool writable;
    bool answered = ask_if_writable(conn, options, &writable, err);
    PGconn *better = in_doubt && !writable ? try_each_host(conn, options) : NULL;
    return better ?: answered ? take(conn) : NULL;
}
