#include "service/jobs.h"

#include <sys/param.h>

#include "config/budget.h"
#include "config/sources.h"
#include "inbox/inbox.h"
#include "observe/exporter.h"
#include "observe/log.h"
#include "postgres/wire.h"
#include "relay/relay.h"
#include "service/pause.h"
#include "source/periodic.h"
#include "timers/schema_timers.h"

#define RECOVERY_TIME (30 * SECOND)
#define SLACK (5 * SECOND)

enum {
    /* Setting up a session, looking at the table, taking a lock, and the work itself. */
    TIMEOUTS_PER_TURN = 4,
};

static void run_task(struct worker *worker, struct task *task)
{
    task->stop = &worker->stop;
    task->board = &worker->board;
    task->drain_by = worker->job.drain_by;
    task->seed = (unsigned)clock_wall();
    task_run(task);
}

static void run_lane(struct worker *worker)
{
    const struct job *job = &worker->job;
    run_task(worker, relay_new(job->subject, job->lane, job->handovers));
}

static bool is_same_outbox(const struct job *a, const struct job *b)
{
    return config_same_outbox(a->subject, b->subject);
}

static bool is_same_lane(const struct job *a, const struct job *b)
{
    return a->lane == b->lane && is_same_outbox(a, b);
}

static usec_t lane_silence(const struct job *job)
{
    const struct outbox_config *outbox = job->subject;
    return pg_longest_dial(outbox->postgres) + TIMEOUTS_PER_TURN * outbox->claim_timeout + SLACK +
           (outbox->delivery == DELIVERY_EXACTLY_ONCE || kafka_uses_tokens(&outbox->kafka) ? RECOVERY_TIME
                                                                                           : 0);
}

static void run_backlog(struct worker *worker)
{
    run_task(worker, source_kind_of(worker->job.subject)->measure_backlog(worker->job.subject));
}

static void run_cleanup(struct worker *worker)
{
    run_task(worker, source_kind_of(worker->job.subject)->clean_up(worker->job.subject));
}

static usec_t periodic_silence(const struct job *job)
{
    const struct outbox_config *outbox = job->subject;
    return pg_longest_dial(outbox->postgres) + TIMEOUTS_PER_TURN * PERIODIC_TIMEOUT + SLACK;
}

static void run_pool(struct worker *worker)
{
    pool_run(worker->pool, &worker->stop, &worker->board);
}

/* The first of its outboxes from that one on, or NULL. */
static const struct outbox_config *pooled_from(const struct job *job, const struct outbox_config *outbox)
{
    for (; outbox < job->config->outboxes + job->config->outbox_count; outbox++)
        if (pool_has_outbox(job->subject, outbox))
            return outbox;
    return NULL;
}

static bool is_watched(const struct job *job)
{
    return job->config->http_listen.text != NULL;
}

static bool is_same_pool(const struct job *a, const struct job *b)
{
    const struct database_budget *budget = a->subject;
    const struct outbox_config *ours = pooled_from(a, a->config->outboxes);
    const struct outbox_config *theirs = pooled_from(b, b->config->outboxes);
    while (ours && theirs && config_same_outbox(ours, theirs)) {
        ours = pooled_from(a, ours + 1);
        theirs = pooled_from(b, theirs + 1);
    }
    return !ours && !theirs && budget->pool_size == ((const struct database_budget *)b->subject)->pool_size &&
           is_watched(a) == is_watched(b);
}

static usec_t pool_silence(const struct job *job)
{
    usec_t longest = 0;
    for (const struct outbox_config *outbox = job->config->outboxes; (outbox = pooled_from(job, outbox));
         outbox++)
        longest = MAX(longest, lane_silence(&(struct job){ .subject = outbox }));
    return longest + TIMEOUTS_PER_TURN * PERIODIC_TIMEOUT;
}

static void run_inbox(struct worker *worker)
{
    run_task(worker, inbox_new(worker->job.subject));
}

static bool is_same_inbox(const struct job *a, const struct job *b)
{
    return config_same_inbox(a->subject, b->subject);
}

static usec_t inbox_silence(const struct job *job)
{
    const struct inbox_config *inbox = job->subject;
    return pg_longest_dial(inbox->postgres) + 2 * inbox->claim_timeout * TIMEOUTS_PER_TURN + RECOVERY_TIME;
}

static void run_paused_outbox(struct worker *worker)
{
    run_task(worker, paused_outbox_new(worker->job.subject));
}

static usec_t paused_outbox_silence(const struct job *job)
{
    return lane_silence(job) + RECOVERY_TIME;
}

static void run_paused_inbox(struct worker *worker)
{
    run_task(worker, paused_inbox_new(worker->job.subject));
}

static void run_timers(struct worker *worker)
{
    run_task(worker, schema_timers_new(worker->job.subject, is_watched(&worker->job)));
}

static bool is_same_timers(const struct job *a, const struct job *b)
{
    return config_same_database(a->subject, b->subject) && is_watched(a) == is_watched(b);
}

static usec_t timers_silence(const struct job *job)
{
    const struct database_config *database = job->subject;
    return pg_longest_dial(database->postgres) + 2 * TIMERS_TIMEOUT * TIMEOUTS_PER_TURN;
}

static void run_exporter(struct worker *worker)
{
    exporter_run(worker->job.subject, &worker->stop, &worker->board);
}

static bool is_same_exporter(const struct job *a, const struct job *b)
{
    return strcmp(a->subject, b->subject) == 0;
}

static usec_t exporter_silence(const struct job *job)
{
    (void)job;
    return NAME_LOOKUP_TIME + 2 * EXPORT_TIMEOUT + SLACK;
}

static const struct job_kind lane_kind = { DUTY_DELIVER, run_lane, is_same_lane,
                                           .longest_silence = lane_silence };
static const struct job_kind backlog_kind = { DUTY_ASSIST, run_backlog, is_same_outbox,
                                              .longest_silence = periodic_silence };
static const struct job_kind cleanup_kind = { DUTY_ASSIST, run_cleanup, is_same_outbox,
                                              .longest_silence = periodic_silence };
static const struct job_kind pool_kind = { DUTY_DELIVER, run_pool, is_same_pool, pool_silence,
                                           .is_pool = true };
static const struct job_kind inbox_kind = { DUTY_DELIVER, run_inbox, is_same_inbox,
                                            .longest_silence = inbox_silence };
static const struct job_kind paused_outbox_kind = { DUTY_DELIVER, run_paused_outbox, is_same_outbox,
                                                    .longest_silence = paused_outbox_silence };
static const struct job_kind paused_inbox_kind = { DUTY_DELIVER, run_paused_inbox, is_same_inbox,
                                                   .longest_silence = inbox_silence };
static const struct job_kind timers_kind = { DUTY_ASSIST, run_timers, is_same_timers,
                                             .longest_silence = timers_silence };
static const struct job_kind exporter_kind = { DUTY_REPORT, run_exporter, is_same_exporter,
                                               .longest_silence = exporter_silence };

static void add(struct jobs *jobs, const struct job_kind *kind, struct job job)
{
    job.kind = kind;
    *array_push(jobs->items, jobs->count) = job;
}

struct jobs jobs_for(const struct config *config, usec_t drain_by)
{
    struct jobs jobs = { 0 };
    struct budgets budgets;
    budgets_plan(config->arena, config, &budgets, &(struct error){ 0 });
    array_foreach(budget, budgets.items, budgets.count)
        if (budget->pool_size > 0)
            add(&jobs, &pool_kind, (struct job){ .config = config, .subject = budget, .drain_by = drain_by });
    array_foreach(outbox, config->outboxes, config->outbox_count) {
        const struct database_budget *budget = budget_of(budgets, outbox);
        bool has_helpers = !drain_by && budget->pool_size == 0;
        struct job job = { .config = config, .subject = outbox, .name = outbox->name, .drain_by = drain_by };
        if (config->http_listen.text && has_helpers)
            add(&jobs, &backlog_kind, job);
        if (outbox_cleans_up(outbox) && has_helpers)
            add(&jobs, &cleanup_kind, job);
        job.claim_timeout = outbox->claim_timeout;
        if (outbox->paused)
            add(&jobs, &paused_outbox_kind, job);
        for (; !outbox->paused && job.lane < outbox->lanes && !budget_pools_lanes(budget, outbox); job.lane++)
            add(&jobs, &lane_kind, job);
    }
    array_foreach(inbox, config->inboxes, config->inbox_count)
        add(&jobs, inbox->paused ? &paused_inbox_kind : &inbox_kind,
            (struct job){ .config = config,
                          .subject = inbox,
                          .name = inbox->name,
                          .claim_timeout = inbox->claim_timeout,
                          .drain_by = drain_by });
    struct database_configs databases = config_databases(config->arena, config);
    array_foreach(database, databases.items, drain_by ? 0 : databases.count)
        add(&jobs, &timers_kind, (struct job){ .config = config, .subject = database });
    if (config->otlp_endpoint.text)
        add(&jobs, &exporter_kind, (struct job){ .config = config, .subject = config->otlp_endpoint.text });
    return jobs;
}
