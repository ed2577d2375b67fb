#include "service/service.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <systemd/sd-event.h>
#include <unistd.h>

#include "observe/log.h"

#define PROGRESS_INTERVAL (200 * MILLISECOND)

static int on_stop_signal(sd_event_source *source, const struct signalfd_siginfo *signal, void *context)
{
    (void)source;
    struct service *service = context;
    log_info("stopping on SIG%s", sigabbrev_np((int)signal->ssi_signo));
    array_foreach(worker, service->workers, service->worker_count)
        stop_request(&(*worker)->stop);
    return 0;
}

static int on_worker_finished(sd_event_source *source, int fd, uint32_t events, void *context)
{
    (void)source;
    (void)events;
    struct service *service = context;
    eventfd_t count;
    eventfd_read(fd, &count);
    array_foreach(worker, service->workers, service->worker_count)
        if (!(*worker)->finished)
            return 0;
    return sd_event_exit(service->loop, 0);
}

static int on_progress_due(sd_event_source *source, uint64_t now, void *context)
{
    struct service *service = context;
    service->options.on_progress(service);
    sd_event_source_set_time(source, now + PROGRESS_INTERVAL);
    return sd_event_source_set_enabled(source, SD_EVENT_ONESHOT);
}

static bool succeeded(int code, struct error *err)
{
    return code >= 0 || error_set(err, FAULT_OUTAGE, "the event loop failed: %s", strerrordesc_np(-code));
}

static bool watch_signals(struct service *service, struct error *err)
{
    static const int stopping[] = { SIGTERM, SIGINT };
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGPIPE);
    array_foreach(number, stopping, LENGTH(stopping)) {
        sigaddset(&blocked, *number);
        pthread_sigmask(SIG_BLOCK, &blocked, NULL);
        if (!succeeded(sd_event_add_signal(service->loop, NULL, *number, on_stop_signal, service), err))
            return false;
    }
    return true;
}

static bool set_up_loop(struct service *service, struct error *err)
{
    service->finished_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return succeeded(service->finished_fd < 0 ? -errno : sd_event_new(&service->loop), err) &&
           watch_signals(service, err) &&
           succeeded(sd_event_add_io(service->loop, NULL, service->finished_fd, EPOLLIN, on_worker_finished,
                                     service),
                     err) &&
           (!service->options.on_progress ||
            succeeded(sd_event_add_time_relative(service->loop, NULL, CLOCK_MONOTONIC, PROGRESS_INTERVAL,
                                                 MILLISECOND, on_progress_due, service),
                      err));
}

struct service *service_start(struct service_options options, struct error *err)
{
    scoped_struct(service) service = allocate(struct service, 1);
    service->options = options;
    if (!set_up_loop(service, err))
        return NULL;
    const struct config *config = options.config;
    array_foreach(outbox, config->outboxes, config->outbox_count)
        *array_push(service->workers, service->worker_count) =
            worker_start(&config->kafka, outbox, options.drain_by, service->finished_fd);
    return take(service);
}

bool service_run(struct service *service, struct error *err)
{
    return succeeded(sd_event_loop(service->loop), err);
}

void service_free(struct service *service)
{
    if (!service)
        return;
    array_foreach(worker, service->workers, service->worker_count)
        worker_free(*worker);
    free((void *)service->workers);
    sd_event_unref(service->loop);
    close(service->finished_fd);
    free(service);
}
