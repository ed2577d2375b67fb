/* A loopback proxy that holds each direction's bytes for a time. It is given a listening socket. The tests'
 * own proxy, in Python, would take half a core from what is being measured. */
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <unistd.h>

#include "tool.h"

#define HOST "127.0.0.1"

enum {
    CHUNK_BYTES = 1 << 18,
};

struct chunk {
    STAILQ_ENTRY(chunk) next;
    int64_t due;
    size_t size;
    char bytes[];
};

STAILQ_HEAD(chunks, chunk);

/* It owns both descriptors. */
struct direction {
    int from, to;
    bool is_reply;
};

static struct sockaddr_in own_address, target;
static int64_t delay;

/* A broker names itself by host and port, and clients would go round the proxy. */
static void advertise_proxy(char *bytes, size_t size)
{
    char name[] = HOST "\0\0pp";
    size_t length = sizeof name - 1;
    size_t port_at = length - sizeof(in_port_t);
    memcpy(name + port_at, &target.sin_port, sizeof(in_port_t));
    for (char *found; (found = memmem(bytes, size, name, length));)
        memcpy(found + port_at, &own_address.sin_port, sizeof(in_port_t));
}

static bool receive(const struct direction *direction, struct chunks *held)
{
    char bytes[CHUNK_BYTES];
    ssize_t size = read(direction->from, bytes, sizeof bytes);
    if (size <= 0)
        return false;
    if (direction->is_reply)
        advertise_proxy(bytes, (size_t)size);
    struct chunk *chunk = zeroed(1, sizeof *chunk + (size_t)size);
    chunk->due = now() + delay;
    chunk->size = (size_t)size;
    memcpy(chunk->bytes, bytes, chunk->size);
    STAILQ_INSERT_TAIL(held, chunk, next);
    return true;
}

static void *forward(void *argument)
{
    struct direction *direction = argument;
    struct chunks held = STAILQ_HEAD_INITIALIZER(held);
    for (bool is_open = true; is_open || !STAILQ_EMPTY(&held);) {
        struct chunk *first = STAILQ_FIRST(&held);
        struct timespec left = to_timespec(first ? MAX(first->due - now(), 0) : 0);
        struct pollfd input = { .fd = is_open ? direction->from : -1, .events = POLLIN };
        if (ppoll(&input, 1, first ? &left : NULL, NULL) > 0)
            is_open = receive(direction, &held);
        if (first && first->due <= now()) {
            /* If the receiver has gone, the other direction sees it and ends the link. */
            send(direction->to, first->bytes, first->size, MSG_NOSIGNAL);
            STAILQ_REMOVE_HEAD(&held, next);
            free(first);
        }
    }
    shutdown(direction->to, SHUT_WR);
    close(direction->from);
    close(direction->to);
    free(direction);
    return NULL;
}

static void start(int from, int to, bool is_reply)
{
    struct direction *direction = zeroed(1, sizeof *direction);
    *direction = (struct direction){ dup(from), dup(to), is_reply };
    const int on = 1;
    pthread_t thread;
    if (setsockopt(to, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
        pthread_create(&thread, NULL, forward, direction) != 0)
        errx(EXIT_FAILURE, "cannot start forwarding");
    pthread_detach(thread);
}

int main(int argc, char **argv)
{
    if (argc != 4)
        errx(EXIT_USAGE, "usage: delay LISTENING_DESCRIPTOR TARGET_PORT MICROSECONDS");
    int listener = (int)number_argument(argv[1]);
    socklen_t size = sizeof own_address;
    if (getsockname(listener, (struct sockaddr *)&own_address, &size) != 0)
        err(EXIT_FAILURE, "the listening socket");
    target = own_address;
    target.sin_port = htons((in_port_t)number_argument(argv[2]));
    delay = number_argument(argv[3]);

    for (;;) {
        int client = accept(listener, NULL, NULL);
        int server = socket(AF_INET, SOCK_STREAM, 0);
        if (client < 0 || connect(server, (struct sockaddr *)&target, sizeof target) != 0)
            err(EXIT_FAILURE, "connecting");
        start(client, server, false);
        start(server, client, true);
        close(client);
        close(server);
    }
}
