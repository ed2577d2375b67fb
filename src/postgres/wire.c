#include "postgres/wire.h"

#include <arpa/inet.h>
#include <poll.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/text.h"
#include "login/aws.h"

#define USUAL_CONNECT_SECONDS "4"
#define ENCRYPTED_STEP (5 * MILLISECOND)

enum {
    ADDRESSES_PER_NAME = 4,
    REQUESTS_PER_TOKEN = 3,
    DIALS_PER_CONNECTION = 3, /* the list, each host apart, and the probe for a pooler */
};

struct pg_options pg_options_for(const struct outbox_config *outbox, const struct stop *stop)
{
    return (struct pg_options){ .keywords = outbox->postgres,
                                .purpose = outbox->name,
                                .pooled = outbox->pooled,
                                .time_zone = outbox->time_zone,
                                .timeout = outbox->claim_timeout,
                                .stop = stop,
                                .lent = outbox->lent_connection,
                                .only_reads = outbox->only_reads };
}

PGconn *pg_dial(const struct pg_options *options, struct error *err)
{
    return pg_dial_with(options, (struct properties){ 0 }, err);
}

PGconn *pg_dial_with(const struct pg_options *options, struct properties overrides, struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    const char *token = NULL;
    if (postgres_aws(options->keywords).iam && !(token = aws_rds_password(options->keywords, arena, err))) {
        error_wrap(err, "getting a token for RDS");
        return NULL;
    }
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    scoped(char) application = text_format("outboxd %d@%s %s", getpid(), host, options->purpose);
    struct property defaults[] = {
        { "fallback_application_name", application },
        { "connect_timeout", secure_getenv("PGCONNECT_TIMEOUT") ?: USUAL_CONNECT_SECONDS },
        { "password", token },
        { "sslmode", token && !secure_getenv("PGSSLMODE") ? "require" : NULL }, /* a token is sent as it is */
        { "replication", options->replication ? "database" : NULL }, /* PgBouncer refuses even "false" */
        { "target_session_attrs", secure_getenv("PGTARGETSESSIONATTRS")
                                      ?: options->only_reads ? "primary"
                                                             : "read-write" },
    };

    /* The last of a repeated keyword wins. */
    size_t capacity = LENGTH(defaults) + options->keywords.count + overrides.count + 3;
    const char **names = arena_array(arena, const char *, capacity);
    const char **values = arena_array(arena, const char *, capacity);
    size_t count = 0;
    struct property haste = { "connect_timeout", "2" };
    const struct properties layers[] = {
        { defaults, LENGTH(defaults) }, options->keywords, overrides, { &haste, options->is_hasty }
    };
    array_foreach(layer, layers, LENGTH(layers))
        array_foreach(keyword, layer->items, layer->count) {
            if (text_starts_with(keyword->name, AWS_KEYWORD_PREFIX))
                continue;
            names[count] = keyword->name;
            values[count++] = keyword->value;
        }
    names[count] = "client_encoding";
    values[count] = "UTF8";

    /* Only the blocking call applies connect_timeout to each host of a list. */
    PGconn *conn = must(PQconnectdbParams(names, values, false));
    /* libpq's note that a connection is lost begins with the server's last error, which may quote a row. */
    PQsetErrorVerbosity(conn, PQERRORS_SQLSTATE);
    return conn;
}

const char *pg_dialled(PGconn *conn, struct arena *arena, const char *keyword)
{
    PQconninfoOption *all = must(PQconninfo(conn));
    const char *value = "";
    for (const PQconninfoOption *option = all; option->keyword; option++)
        if (strcmp(option->keyword, keyword) == 0 && option->val)
            value = arena_format(arena, "%s", option->val);
    PQconninfoFree(all);
    return value;
}

static const char *keyword(struct properties keywords, const char *name, const char *variable)
{
    return property_value(keywords, name) ?: secure_getenv(variable);
}

/* libpq gives each address of each host the whole timeout, after a lookup that has none. */
usec_t pg_longest_dial(struct properties keywords)
{
    usec_t timeout = strtol(keyword(keywords, "connect_timeout", "PGCONNECT_TIMEOUT") ?: "", NULL, 10);
    timeout =
        SECOND * (timeout > 0 && timeout <= INT32_MAX ? timeout : strtol(USUAL_CONNECT_SECONDS, NULL, 10));
    const char *addresses = keyword(keywords, "hostaddr", "PGHOSTADDR");
    scoped(char) hosts = text_format("%s", addresses ?: keyword(keywords, "host", "PGHOST") ?: "");
    usec_t total = 0;
    for (char *rest = hosts; rest;) {
        const char *host = strsep(&rest, ",");
        struct in6_addr address;
        bool is_name =
            *host != '/' && !inet_pton(AF_INET, host, &address) && !inet_pton(AF_INET6, host, &address);
        total += is_name ? NAME_LOOKUP_TIME + ADDRESSES_PER_NAME * timeout : timeout;
    }
    return DIALS_PER_CONNECTION *
           (total + (postgres_aws(keywords).iam ? REQUESTS_PER_TOKEN * LOGIN_TIMEOUT : 0));
}

bool pg_await(PGconn *conn, const struct stop *stop, usec_t deadline, struct error *err)
{
    /*
     * libpq may leave the end of a large record decrypted and unread, and the socket does not show that.
     * PostgreSQL's own records are small enough, but those of a proxy need not be.
     */
    bool may_hide_input = PQsslInUse(conn) || PQgssEncInUse(conn);
    for (;;) {
        int unsent = PQflush(conn);
        if (unsent < 0)
            return pg_error_from_connection(err, conn);
        if (!PQisBusy(conn))
            return true;
        usec_t until = may_hide_input ? MIN(deadline, clock_now() + ENCRYPTED_STEP) : deadline;
        if (!stop_wait(stop, PQsocket(conn), unsent ? POLLIN | POLLOUT : POLLIN, until) &&
            (until == deadline || stop_requested(stop)))
            return error_set(err, FAULT_OUTAGE, "PostgreSQL did not answer in time");
        if (!PQconsumeInput(conn))
            return pg_error_from_connection(err, conn);
    }
}

PGresult *pg_ask(PGconn *conn, const struct pg_options *options, const char *sql, struct error *err)
{
    usec_t deadline = clock_now() + options->timeout;
    if (PQstatus(conn) != CONNECTION_OK || !PQsendQueryParams(conn, sql, 0, NULL, NULL, NULL, NULL, 1)) {
        pg_error_from_connection(err, conn);
        return NULL;
    }
    scoped(PGresult) answer = NULL;
    while (pg_await(conn, options->stop, deadline, err)) {
        PGresult *result = PQgetResult(conn);
        if (!result)
            return take(answer);
        PQclear(answer);
        answer = result;
        if (PQresultStatus(answer) == PGRES_FATAL_ERROR) {
            pg_error_from_result(err, answer);
            err->kind = FAULT_OUTAGE;
            break;
        }
    }
    return NULL;
}
