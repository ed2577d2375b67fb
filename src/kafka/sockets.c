#include "kafka/sockets.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/memory.h"

enum {
    STATE_ESTABLISHED = 1, /* its header cannot be included beside the one with the whole tcp_info */
};

static struct tcp_info info_of(int fd)
{
    struct tcp_info info = { 0 };
    socklen_t size = sizeof info;
    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size);
    return info;
}

int sockets_open(struct sockets *sockets, int domain, int type, int protocol)
{
    int fd = socket(domain, type | SOCK_CLOEXEC, protocol);
    if (fd < 0)
        return fd;
    pthread_mutex_lock(&sockets->lock);
    sockets->fds = must(reallocarray(sockets->fds, sockets->count + 1, sizeof fd));
    sockets->fds[sockets->count++] = fd;
    pthread_mutex_unlock(&sockets->lock);
    return fd;
}

int sockets_close(struct sockets *sockets, int fd)
{
    pthread_mutex_lock(&sockets->lock);
    sockets->bytes_of_closed += info_of(fd).tcpi_bytes_received;
    array_foreach(each, sockets->fds, sockets->count)
        if (*each == fd)
            *each = sockets->fds[--sockets->count];
    if (sockets->count == 0)
        free(take(sockets->fds));
    pthread_mutex_unlock(&sockets->lock);
    return close(fd);
}

uint64_t sockets_received(struct sockets *sockets)
{
    pthread_mutex_lock(&sockets->lock);
    uint64_t bytes = sockets->bytes_of_closed;
    array_foreach(fd, sockets->fds, sockets->count)
        bytes += info_of(*fd).tcpi_bytes_received;
    pthread_mutex_unlock(&sockets->lock);
    return bytes;
}

void sockets_break_silent(struct sockets *sockets, usec_t silence)
{
    pthread_mutex_lock(&sockets->lock);
    array_foreach(fd, sockets->fds, sockets->count) {
        struct tcp_info info = info_of(*fd);
        if (info.tcpi_state == STATE_ESTABLISHED && info.tcpi_last_data_recv * MILLISECOND >= silence)
            shutdown(*fd, SHUT_RDWR);
    }
    pthread_mutex_unlock(&sockets->lock);
}
