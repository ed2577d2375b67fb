#include "base/stop.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/memory.h"

void stop_init(struct stop *stop)
{
    atomic_init(&stop->requested, false);
    stop->fd = eventfd(0, EFD_CLOEXEC);
    must(stop->fd < 0 ? NULL : stop);
}

void stop_destroy(struct stop *stop)
{
    close(stop->fd);
}

void stop_request(struct stop *stop)
{
    atomic_store(&stop->requested, true);
    eventfd_write(stop->fd, 1);
}

bool stop_requested(const struct stop *stop)
{
    return stop && atomic_load(&stop->requested);
}

bool stop_wait(const struct stop *stop, int fd, short events, usec_t deadline)
{
    struct pollfd watched[] = { { .fd = fd, .events = events },
                                { .fd = stop ? stop->fd : -1, .events = POLLIN } };
    while (poll(watched, LENGTH(watched), clock_ms_until(deadline)) < 0 && errno == EINTR)
        continue;
    return watched[0].revents && !watched[1].revents;
}

bool patience_lasts(const struct patience *patience)
{
    return clock_now() < patience->deadline && (!patience->tick || patience->tick(patience->context));
}
