#include "kafka/sockets.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/memory.h"

enum {
    STATE_ESTABLISHED = 1,   /* its header cannot be included beside the one with the whole tcp_info */
    LARGE_REQUEST = 8 << 10, /* more than any handshake */
    MOVING_WITHIN_MS = 3000,
};

struct open_socket {
    int fd;
    bool is_watched;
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
    sockets->open = must(reallocarray(sockets->open, sockets->count + 1, sizeof *sockets->open));
    sockets->open[sockets->count++] = (struct open_socket){ fd, true };
    pthread_mutex_unlock(&sockets->lock);
    return fd;
}

static void count_closing(struct sockets *sockets, struct open_socket closing)
{
    struct tcp_info info = info_of(closing.fd);
    sockets->bytes_of_closed += info.tcpi_bytes_received;
    if (info.tcpi_bytes_received == 0)
        return;
    sockets->closings.answered++;
    if (info.tcpi_state != STATE_ESTABLISHED)
        sockets->closings.hang_ups += closing.is_watched && info.tcpi_bytes_sent >= LARGE_REQUEST;
    else
        sockets->closings.cut_short +=
            info.tcpi_notsent_bytes >= LARGE_REQUEST && info.tcpi_last_data_sent < MOVING_WITHIN_MS;
}

int sockets_close(struct sockets *sockets, int fd)
{
    pthread_mutex_lock(&sockets->lock);
    array_foreach(each, sockets->open, sockets->count)
        if (each->fd == fd) {
            count_closing(sockets, *each);
            *each = sockets->open[--sockets->count];
        }
    if (sockets->count == 0)
        free(take(sockets->open));
    pthread_mutex_unlock(&sockets->lock);
    return close(fd);
}

struct socket_closings sockets_closings(struct sockets *sockets)
{
    pthread_mutex_lock(&sockets->lock);
    struct socket_closings closings = sockets->closings;
    pthread_mutex_unlock(&sockets->lock);
    return closings;
}

void sockets_watch(struct sockets *sockets)
{
    pthread_mutex_lock(&sockets->lock);
    sockets->closings.hang_ups = sockets->closings.cut_short = 0;
    array_foreach(each, sockets->open, sockets->count)
        each->is_watched = false;
    pthread_mutex_unlock(&sockets->lock);
}

uint64_t sockets_received(struct sockets *sockets)
{
    pthread_mutex_lock(&sockets->lock);
    uint64_t bytes = sockets->bytes_of_closed;
    array_foreach(each, sockets->open, sockets->count)
        bytes += info_of(each->fd).tcpi_bytes_received;
    pthread_mutex_unlock(&sockets->lock);
    return bytes;
}

void sockets_break_silent(struct sockets *sockets, usec_t silence)
{
    pthread_mutex_lock(&sockets->lock);
    array_foreach(each, sockets->open, sockets->count) {
        struct tcp_info info = info_of(each->fd);
        if (info.tcpi_state == STATE_ESTABLISHED && info.tcpi_last_data_recv * MILLISECOND >= silence)
            shutdown(each->fd, SHUT_RDWR);
    }
    pthread_mutex_unlock(&sockets->lock);
}
