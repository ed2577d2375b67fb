#include "postgres/wire.h"

#include <arpa/inet.h>
#include <poll.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/text.h"

#define USUAL_CONNECT_SECONDS "4"
#define ENCRYPTED_STEP (5 * MILLISECOND)

enum {
    ADDRESSES_PER_NAME = 4,
};

struct pg_options pg_options_for(const struct outbox_config *outbox, const struct stop *stop)
{
    return (struct pg_options){ .keywords = outbox->postgres,
                                .purpose = outbox->name,
                                .pooled = outbox->pooled,
                                .timeout = outbox->claim_timeout,
                                .stop = stop };
}

PGconn *pg_dial(const struct pg_options *options)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    scoped(char) application = text_format("outboxd %d@%s %s", getpid(), host, options->purpose);
    const struct property defaults[] = {
        { "fallback_application_name", application },
        { "connect_timeout", secure_getenv("PGCONNECT_TIMEOUT") ?: USUAL_CONNECT_SECONDS },
        { "replication", options->replication ? "database" : NULL }, /* PgBouncer refuses even "false" */
        { "target_session_attrs", secure_getenv("PGTARGETSESSIONATTRS") ?: "read-write" },
    };

    /* The last of a repeated keyword wins. */
    scoped_struct(arena) arena = arena_new();
    size_t capacity = LENGTH(defaults) + options->keywords.count + 2;
    const char **names = arena_array(arena, const char *, capacity);
    const char **values = arena_array(arena, const char *, capacity);
    size_t count = 0;
    array_foreach(keyword, defaults, LENGTH(defaults)) {
        names[count] = keyword->name;
        values[count++] = keyword->value;
    }
    array_foreach(keyword, options->keywords.items, options->keywords.count) {
        names[count] = keyword->name;
        values[count++] = keyword->value;
    }
    names[count] = "client_encoding";
    values[count] = "UTF8";

    /* Only the blocking call applies connect_timeout to each host of a list. */
    return must(PQconnectdbParams(names, values, false));
}

static const char *keyword(struct properties keywords, const char *name, const char *variable)
{
    const char *value = secure_getenv(variable);
    array_foreach(given, keywords.items, keywords.count)
        if (strcmp(given->name, name) == 0)
            value = given->value;
    return value;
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
    return total;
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
