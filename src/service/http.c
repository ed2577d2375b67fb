#include "service/http.h"

#include <errno.h>
#include <microhttpd.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/param.h>
#include <systemd/sd-event.h>
#include <unistd.h>

#include "base/text.h"

enum {
    MAX_CONNECTIONS = 128,
    MAX_CONNECTIONS_PER_ADDRESS = 32,
    IDLE_SECONDS = 10,
    LONGEST_SLEEP_MS =
        1000, /* at its limit the library stops listening, and starts again only when it runs */
};

struct http {
    struct MHD_Daemon *daemon;
    sd_event_source *readable;
    sd_event_source *timer;
    http_handler *handler;
    void *context;
};

static const struct property fixed_headers[] = {
    { "Allow", "GET, HEAD" },
    { "Cache-Control", "no-store" },
    { "X-Content-Type-Options", "nosniff" },
    { "Content-Security-Policy",
      "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
      "img-src data:; base-uri 'none'" },
};

static enum MHD_Result send_reply(struct MHD_Connection *connection, struct reply reply)
{
    struct MHD_Response *response =
        must(MHD_create_response_from_buffer(strlen(reply.body), reply.body, MHD_RESPMEM_MUST_FREE));
    MHD_add_response_header(response, "Content-Type", reply.type);
    array_foreach(header, fixed_headers, LENGTH(fixed_headers))
        MHD_add_response_header(response, header->name, header->value);
    enum MHD_Result queued = MHD_queue_response(connection, reply.status, response);
    MHD_destroy_response(response);
    return queued;
}

/* A reply on the first call, before any body is read, also closes the connection: none is kept idle. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *upload,
                                  size_t *upload_size, // NOLINT(readability-non-const-parameter)
                                  void **request)
{
    (void)version, (void)upload, (void)upload_size, (void)request;
    struct http *http = context;
    if (strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0)
        return send_reply(connection, http->handler(http->context, path));
    return send_reply(
        connection, (struct reply){ MHD_HTTP_METHOD_NOT_ALLOWED, "text/plain", text_format("read-only\n") });
}

static int serve(struct http *http)
{
    MHD_UNSIGNED_LONG_LONG sleep_ms = LONGEST_SLEEP_MS;
    MHD_run(http->daemon);
    MHD_get_timeout(http->daemon, &sleep_ms);
    sd_event_source_set_time_relative(http->timer, MIN(sleep_ms, LONGEST_SLEEP_MS) * MILLISECOND);
    return sd_event_source_set_enabled(http->timer, SD_EVENT_ONESHOT);
}

static int on_readable(sd_event_source *source, int fd, uint32_t events, void *http)
{
    (void)source, (void)fd, (void)events;
    return serve(http);
}

static int on_timer(sd_event_source *source, uint64_t now, void *http)
{
    (void)source, (void)now;
    return serve(http);
}

/* Gives the socket, or a negative errno. */
static int listen_at(const struct addrinfo *address)
{
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -errno;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
    if (address->ai_family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){ 0 }, sizeof(int));
    if (bind(fd, address->ai_addr, address->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0)
        return fd;
    int cause = errno;
    close(fd);
    return -cause;
}

/* `why` is set when it fails. */
static int listen_on_host(const char *host, const char *port, const char **why)
{
    struct addrinfo *found;
    int code = getaddrinfo(
        host, port, &(struct addrinfo){ .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV }, &found);
    if (code != 0) {
        *why = gai_strerror(code);
        return -EINVAL;
    }
    int fd = -EADDRNOTAVAIL;
    for (struct addrinfo *address = found; address && fd < 0 && fd != -EADDRINUSE; address = address->ai_next)
        fd = listen_at(address);
    freeaddrinfo(found);
    *why = strerrordesc_np(-fd);
    return fd;
}

static int open_socket(struct setting listen, struct error *err)
{
    const char *colon = strrchr(listen.text, ':');
    const char *why = "expected HOST:PORT";
    int fd = -EINVAL;
    if (colon) {
        int brackets = *listen.text == '[';
        scoped(char) host =
            text_format("%.*s", (int)(colon - listen.text) - 2 * brackets, listen.text + brackets);
        fd = listen_on_host(*host ? host : "::", colon + 1, &why);
        if (!*host && fd == -EAFNOSUPPORT)
            fd = listen_on_host("0.0.0.0", colon + 1, &why);
    }
    if (fd < 0)
        error_set(err, FAULT_OUTAGE, "%s: cannot listen on %s: %s", listen.where, listen.text, why);
    return fd;
}

struct http *http_open(struct sd_event *loop, struct setting listen, http_handler *handler, void *context,
                       struct error *err)
{
    int fd = open_socket(listen, err);
    if (fd < 0)
        return NULL;
    scoped_struct(http) http = allocate(struct http, 1);
    *http = (struct http){ .handler = handler, .context = context };
    http->daemon = MHD_start_daemon(MHD_USE_EPOLL, 0, NULL, NULL, on_request, http, MHD_OPTION_LISTEN_SOCKET,
                                    fd, MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS,
                                    MHD_OPTION_PER_IP_CONNECTION_LIMIT, MAX_CONNECTIONS_PER_ADDRESS,
                                    MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, MHD_OPTION_END);
    if (http->daemon &&
        sd_event_add_io(loop, &http->readable,
                        MHD_get_daemon_info(http->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd, EPOLLIN,
                        on_readable, http) >= 0 &&
        sd_event_add_time_relative(loop, &http->timer, CLOCK_MONOTONIC, 0, MILLISECOND, on_timer, http) >= 0)
        return take(http);
    error_set(err, FAULT_OUTAGE, "%s: cannot start the HTTP server", listen.where);
    return NULL;
}

void http_free(struct http *http)
{
    if (!http)
        return;
    sd_event_source_disable_unref(http->readable);
    sd_event_source_disable_unref(http->timer);
    if (http->daemon)
        MHD_stop_daemon(http->daemon);
    free(http);
}
