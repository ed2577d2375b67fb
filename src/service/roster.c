#include "service/roster.h"

#include "observe/log.h"
#include "relay/handovers.h"

static bool is_same_job(const struct job *a, const struct job *b)
{
    return a->kind == b->kind && a->kind->is_same(a, b);
}

/* The cause may lie in another outbox's settings, which only a new worker would see. */
static bool has_refused_its_config(struct worker *worker)
{
    struct status status;
    status_read(&worker->board, &status);
    return status.state == STATE_STOPPED && status.trouble.kind == FAULT_OUTBOX && !*status.trouble.sqlstate;
}

static bool is_wanted(const struct roster *roster, const struct worker *worker)
{
    array_foreach(job, roster->wanted.items, roster->wanted.count)
        if (is_same_job(job, &worker->job))
            return true;
    return false;
}

static bool is_running(const struct roster *roster, const struct job *job)
{
    array_foreach(worker, roster->workers, roster->worker_count)
        if (is_same_job(job, &(*worker)->job))
            return true;
    return false;
}

void roster_adopt(struct roster *roster, struct config *config, usec_t drain_by)
{
    if (roster->config)
        *array_push(roster->older, roster->older_count) = roster->config;
    roster->config = config;
    free(roster->wanted.items);
    roster->wanted = jobs_for(config, drain_by);
    roster->handovers = roster->handovers ?: handovers_new();
    array_foreach(job, roster->wanted.items, roster->wanted.count)
        job->handovers = roster->handovers;

    array_foreach(worker, roster->workers, roster->worker_count) {
        const struct job *job = &(*worker)->job;
        if (is_wanted(roster, *worker) && !has_refused_its_config(*worker))
            continue;
        if (job->kind->duty == DUTY_DELIVER && job->lane == 0)
            log_info("stopping %s, which has changed or gone", job->name ?: "a pool of outboxes");
        stop_request(&(*worker)->stop);
    }
}

static bool is_in_use(const struct roster *roster, const struct config *config)
{
    array_foreach(worker, roster->workers, roster->worker_count)
        if ((*worker)->job.config == config)
            return true;
    return false;
}

static void free_what_is_done_with(struct roster *roster)
{
    for (size_t i = roster->worker_count; i-- > 0;)
        if (stop_requested(&roster->workers[i]->stop)) {
            worker_free(roster->workers[i]);
            roster->workers[i] = roster->workers[--roster->worker_count];
        }
    for (size_t i = roster->older_count; i-- > 0;)
        if (!is_in_use(roster, roster->older[i])) {
            config_free(roster->older[i]);
            roster->older[i] = roster->older[--roster->older_count];
        }
}

bool roster_fill(struct roster *roster)
{
    array_foreach(worker, roster->workers, roster->worker_count)
        if (stop_requested(&(*worker)->stop) && !(*worker)->finished)
            return false;
    free_what_is_done_with(roster);
    array_foreach(job, roster->wanted.items, roster->wanted.count)
        if (!is_running(roster, job))
            *array_push(roster->workers, roster->worker_count) = worker_start(*job, roster->finished_fd);
    return true;
}

void roster_stop(struct roster *roster, enum duty duty)
{
    array_foreach(worker, roster->workers, roster->worker_count)
        if ((*worker)->job.kind->duty == duty)
            stop_request(&(*worker)->stop);
}

bool roster_has_finished(const struct roster *roster, enum duty duty)
{
    array_foreach(worker, roster->workers, roster->worker_count)
        if ((*worker)->job.kind->duty == duty && !(*worker)->finished)
            return false;
    return true;
}

static void survey_outbox(const struct roster *roster, struct outbox_overview *outbox)
{
    array_foreach(worker, roster->workers, roster->worker_count) {
        const struct job *job = &(*worker)->job;
        if ((*worker)->pool && pool_survey((*worker)->pool, outbox))
            outbox->stuck |= worker_is_stuck(*worker);
        if (!job->name || strcmp(job->name, outbox->name) != 0)
            continue;
        struct status status;
        status_read(&(*worker)->board, &status);
        outbox->stuck |= worker_is_stuck(*worker);
        if (job->kind->duty == DUTY_DELIVER)
            overview_add_lane(outbox, &status);
        else
            status_add(&outbox->status, &status);
    }
}

void roster_survey(const struct roster *roster, struct overview *overview)
{
    array_foreach(outbox, roster->config->outboxes, roster->config->outbox_count)
        survey_outbox(roster, overview_add_outbox(overview, outbox->name));
    array_foreach(inbox, roster->config->inboxes, roster->config->inbox_count)
        survey_outbox(roster, overview_add_inbox(overview, inbox->name));
    array_foreach(worker, roster->workers, roster->worker_count) {
        overview->stuck |= worker_is_stuck(*worker);
        overview_add_schema(overview, status_read_figures(&(*worker)->board));
    }
}

void roster_clear(struct roster *roster)
{
    array_foreach(worker, roster->workers, roster->worker_count)
        stop_request(&(*worker)->stop);
    free_what_is_done_with(roster);
    free((void *)roster->workers);
    free((void *)roster->older);
    free(roster->wanted.items);
    handovers_free(roster->handovers);
    config_free(roster->config);
}
