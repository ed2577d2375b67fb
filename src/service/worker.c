#include "service/worker.h"

#include <sys/eventfd.h>

#include "observe/log.h"

static void *work(void *context)
{
    struct worker *worker = context;
    log_set_outbox(worker->job.outbox->name);
    relay_run(worker->job);
    worker->finished = true;
    eventfd_write(worker->finished_fd, 1);
    return NULL;
}

struct worker *worker_start(const struct kafka_config *kafka, const struct outbox_config *outbox,
                            usec_t drain_by, int finished_fd)
{
    struct worker *worker = allocate(struct worker, 1);
    worker->job = (struct relay_job){ kafka, outbox, &worker->stop, &worker->board, drain_by, 0 };
    worker->board =
        (struct status_board){ PTHREAD_MUTEX_INITIALIZER, { .heartbeat = clock_now(), .left = -1 } };
    worker->finished_fd = finished_fd;
    stop_init(&worker->stop);
    return must(pthread_create(&worker->thread, NULL, work, worker) == 0 ? worker : NULL);
}

void worker_free(struct worker *worker)
{
    if (!worker)
        return;
    stop_request(&worker->stop);
    pthread_join(worker->thread, NULL);
    stop_destroy(&worker->stop);
    free(worker);
}
