#include "service/worker.h"

#include <sys/eventfd.h>

#include "observe/log.h"

static void *work(void *context)
{
    struct worker *worker = context;
    log_set_outbox(worker->job.name);
    worker->job.kind->run(worker);
    worker->finished = true;
    eventfd_write(worker->finished_fd, 1);
    return NULL;
}

struct worker *worker_start(struct job job, int finished_fd)
{
    struct worker *worker = allocate(struct worker, 1);
    worker->job = job;
    worker->longest_silence = job.kind->longest_silence(&job);
    worker->board = (struct status_board){ .mutex = PTHREAD_MUTEX_INITIALIZER,
                                           .status = { .heartbeat = clock_now(), .left = -1 },
                                           .stall_after = TIMEOUTS_PER_STALL * job.claim_timeout };
    worker->finished_fd = finished_fd;
    worker->pool = job.kind->is_pool ? pool_new(job.subject, job.handovers, job.drain_by) : NULL;
    stop_init(&worker->stop);
    return must(pthread_create(&worker->thread, NULL, work, worker) == 0 ? worker : NULL);
}

bool worker_is_stuck(struct worker *worker)
{
    return !worker->finished && clock_now() - status_last_beat(&worker->board) > worker->longest_silence;
}

void worker_free(struct worker *worker)
{
    if (!worker)
        return;
    stop_request(&worker->stop);
    pthread_join(worker->thread, NULL);
    pool_free(worker->pool);
    stop_destroy(&worker->stop);
    free(worker);
}
