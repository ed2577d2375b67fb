#include "service/control.h"

#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/stop.h"
#include "base/text.h"

enum {
    MOST_DAEMONS = 256, /* with one config */
    BACKLOG = 16,
};

struct control {
    sd_event_source *listener;
    control_handler *handler;
    void *context;
};

/* Links stay as they are in an absolute path, since a deployment may point one elsewhere. */
static uint64_t key_of(const char *path)
{
    scoped(char) for_directory = text_format("%s", path);
    scoped(char) for_name = text_format("%s", path);
    scoped(char) directory = *path == '/' ? NULL : realpath(dirname(for_directory), NULL);
    scoped(char) whole =
        directory ? text_format("%s/%s", strcmp(directory, "/") ? directory : "", basename(for_name))
                  : text_format("%s", path);
    return XXH3_64bits(whole, strlen(whole));
}

static socklen_t address_of(uint64_t key, unsigned number, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){ .sun_family = AF_UNIX };
    int length = snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "outboxd/%016" PRIx64 "/%u",
                          key, number);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

static int new_socket(void)
{
    return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

static struct ucred peer_of(int fd)
{
    struct ucred peer = { .uid = (uid_t)-1 };
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof peer });
    return peer;
}

static int on_request(sd_event_source *source, int fd, uint32_t events, void *context)
{
    (void)events;
    const struct control *control = context;
    struct control_request request = { 0 };
    bool is_whole = recv(fd, &request, sizeof request, 0) == sizeof request;
    request.outbox[sizeof request.outbox - 1] = request.row[sizeof request.row - 1] = '\0';
    sd_event_source_set_io_fd_own(source, !is_whole);
    sd_event_source_set_enabled(source, SD_EVENT_OFF);
    sd_event_source_set_floating(source, false);
    if (is_whole)
        control->handler(control->context, &request, fd);
    return 0;
}

static int on_caller(sd_event_source *listener, int fd, uint32_t events, void *control)
{
    (void)events;
    int caller = accept4(fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (caller < 0)
        return 0;
    uid_t user = peer_of(caller).uid;
    sd_event_source *source = NULL;
    if ((user != 0 && user != geteuid()) || sd_event_add_io(sd_event_source_get_event(listener), &source,
                                                            caller, EPOLLIN, on_request, control) < 0) {
        close(caller);
        return 0;
    }
    sd_event_source_set_io_fd_own(source, true);
    sd_event_source_set_floating(source, true);
    sd_event_source_unref(source);
    return 0;
}

static bool bind_first_free(int fd, uint64_t key)
{
    for (unsigned number = 0; number < MOST_DAEMONS; number++) {
        struct sockaddr_un address;
        socklen_t size = address_of(key, number, &address);
        if (bind(fd, (struct sockaddr *)&address, size) == 0)
            return true;
    }
    return false;
}

struct control *control_open(sd_event *loop, const char *config_path, control_handler *handler, void *context,
                             struct error *err)
{
    struct control *control = allocate(struct control, 1);
    *control = (struct control){ .handler = handler, .context = context };
    int fd = new_socket();
    int code = fd >= 0 && bind_first_free(fd, key_of(config_path)) && listen(fd, BACKLOG) == 0
                   ? sd_event_add_io(loop, &control->listener, fd, EPOLLIN, on_caller, control)
                   : -errno;
    if (control->listener) {
        sd_event_source_set_io_fd_own(control->listener, true);
        return control;
    }
    error_set(err, FAULT_OUTAGE, "opening the socket for `outboxd reload`: %s", strerror(-code));
    if (fd >= 0)
        close(fd);
    free(control);
    return NULL;
}

void control_free(struct control *control)
{
    if (control)
        sd_event_source_disable_unref(control->listener);
    free(control);
}

void control_answer(int caller, bool is_done, const char *message, const char *hint)
{
    struct control_reply reply = { .is_done = is_done };
    text_copy(reply.message, sizeof reply.message, message);
    text_copy(reply.hint, sizeof reply.hint, hint);
    send(caller, &reply, sizeof reply, MSG_NOSIGNAL);
    close(caller);
}

static bool exchange(int fd, const struct control_request *request, usec_t deadline,
                     struct control_reply *reply, struct error *err)
{
    int pid = peer_of(fd).pid;
    bool is_sent = send(fd, request, sizeof *request, MSG_NOSIGNAL) == sizeof *request;
    if (is_sent && !stop_wait(NULL, fd, POLLIN, deadline))
        return error_set(err, FAULT_OUTAGE,
                         "process %d has not answered in time; its log will tell the outcome", pid);
    if (!is_sent || recv(fd, reply, sizeof *reply, 0) != sizeof *reply)
        return error_set(err, FAULT_OUTAGE, "process %d has hung up without an answer", pid);
    reply->message[sizeof reply->message - 1] = reply->hint[sizeof reply->hint - 1] = '\0';
    return true;
}

/* A peer without a process id is in another container, where that path is another file. */
static bool is_ours(int fd, uint64_t key, unsigned number, bool *has_met_other_user)
{
    struct sockaddr_un address;
    socklen_t size = address_of(key, number, &address);
    if (connect(fd, (struct sockaddr *)&address, size) != 0 || peer_of(fd).pid == 0)
        return false;
    bool may_ask = geteuid() == 0 || geteuid() == peer_of(fd).uid;
    *has_met_other_user |= !may_ask;
    return may_ask;
}

bool control_ask(const char *config_path, struct control_request request, usec_t deadline,
                 struct control_reply *reply, struct error *err)
{
    uint64_t key = key_of(config_path);
    bool has_reply = false;
    bool has_met_other_user = false;
    bool all_answer = true;
    for (unsigned number = 0; number < MOST_DAEMONS; number++) {
        int fd = new_socket();
        if (fd < 0)
            return error_set(err, FAULT_OUTAGE, "opening a socket: %s", strerror(errno));
        struct control_reply own = { 0 };
        if (is_ours(fd, key, number, &has_met_other_user)) {
            all_answer &= exchange(fd, &request, deadline, &own, err);
            if (!has_reply || own.is_done == (request.verb == CONTROL_SKIP))
                *reply = own;
            has_reply = true;
        }
        close(fd);
    }
    if (has_reply)
        return all_answer;
    if (has_met_other_user)
        return error_set(err, FAULT_OUTAGE, "only root and the daemon's own user may ask it");
    error_set(err, FAULT_OUTAGE, "no daemon here runs with %s", config_path);
    return error_hint(err,
                      "run this on the daemon's host or in its container, with the -c that it was given");
}
