#include "service/trial.h"

#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#include "config/sources.h"
#include "inbox/handler.h"
#include "kafka/describe.h"
#include "relay/position.h"
#include "service/neighbours.h"
#include "source/discovery.h"

#define KAFKA_ANSWERS_WITHIN (5 * SECOND)

enum {
    MOST_TENANTS_TRIED = 20,
};

struct trial {
    const struct config *old;
    struct config *new;
    enum trial_depth depth;
    int finished_fd;
    struct stop stop;
    pthread_t thread;
    atomic_bool has_finished;
    bool has_passed;
    struct error failure;
};

static bool is_in_use(const struct config *config, const struct kafka_config *kafka)
{
    array_foreach(outbox, config->outboxes, config->outbox_count)
        if (!outbox->paused && config_same_kafka(&outbox->kafka, kafka))
            return true;
    array_foreach(inbox, config->inboxes, config->inbox_count)
        if (!inbox->paused && config_same_kafka(&inbox->kafka, kafka))
            return true;
    return false;
}

static bool try_kafka(const struct trial *trial, struct clusters *clusters, const struct kafka_config *kafka,
                      struct error *err)
{
    return is_in_use(trial->old, kafka) || clusters_get(clusters, kafka, err);
}

static bool try_table(const struct trial *trial, const struct outbox_config *outbox, struct error *err)
{
    scoped_struct(source) source = source_kind_of(outbox)->open(outbox, 0, &trial->stop, err);
    return source != NULL;
}

/* A tenant that is broken stops only itself, so one that fits will do. */
static bool try_tenants(const struct trial *trial, const struct outbox_config *outbox, struct error *err)
{
    scoped_struct(tenant_tour) tour = tenant_tour_new(outbox, "reload", err);
    if (!tour)
        return false;
    size_t count = tour->tenants.count;
    size_t tries = MIN(count, MOST_TENANTS_TRIED);
    for (size_t i = 0; i < tries && !stop_requested(&trial->stop); i++) {
        const struct outbox_config *tenant = tenant_tour_visit(tour, i * count / tries, err);
        if (!tenant || try_table(trial, tenant, err))
            return tenant != NULL;
    }
    return count == 0;
}

/* Without it, `cursor.start` would send every row again, or skip those that wait. */
static bool check_position_has_moved(const struct outbox_config *old, const struct outbox_config *new,
                                     struct error *err)
{
    if (!old || old->source != new->source || !source_kind_of(new)->describe_position ||
        config_same_brokers(&old->kafka, &new->kafka))
        return true;
    scoped_struct(arena) arena = arena_new();
    struct stored_position stored;
    if (!position_look_up(new, arena, &stored, err) || stored.value.data)
        return stored.value.data != NULL;
    error_set(err, FAULT_OUTBOX, "the new cluster does not have the cursor's position");
    return error_hint(err,
                      "pause it on the old one, read the position with `outboxd cursor show`, and give it "
                      "to `outboxd cursor set` with the new config");
}

static bool try_outbox(const struct trial *trial, struct clusters *clusters,
                       const struct outbox_config *outbox, struct error *err)
{
    const struct outbox_config *old = NULL;
    array_foreach(each, trial->old->outboxes, trial->old->outbox_count)
        old = strcmp(each->name, outbox->name) == 0 ? each : old;
    if (!check_position_has_moved(old, outbox, err))
        return false;
    /* A pause must work whatever is down or broken. */
    if (outbox->paused || (old && config_same_outbox(old, outbox)))
        return true;
    return (trial->depth == TRIAL_LOGINS ||
            (outbox_has_tenants(outbox) ? try_tenants : try_table)(trial, outbox, err)) &&
           try_kafka(trial, clusters, &outbox->kafka, err);
}

static bool try_inbox(const struct trial *trial, struct clusters *clusters, const struct inbox_config *inbox,
                      struct error *err)
{
    array_foreach(old, trial->old->inboxes, trial->old->inbox_count)
        if (config_same_inbox(old, inbox))
            return true;
    if (inbox->paused)
        return true;
    scoped_struct(handler) handler =
        trial->depth == TRIAL_ALL ? handler_open(inbox, &trial->stop, err) : NULL;
    return (handler || trial->depth == TRIAL_LOGINS) && try_kafka(trial, clusters, &inbox->kafka, err);
}

static bool try_database(const struct trial *trial, const struct database_config *database,
                         struct database_configs known, struct error *err)
{
    array_foreach(old, known.items, known.count)
        if (config_same_properties(&old->postgres, &database->postgres))
            return true;
    struct pg_options options = { database->postgres,   "reload",          POOLING_ON, .timeout = 10 * SECOND,
                                  .stop = &trial->stop, .only_reads = true };
    scoped_struct(pg) pg = pg_connect(&options, err);
    return pg != NULL;
}

static bool try_all(const struct trial *trial, struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    scoped_struct(clusters) clusters = clusters_new(KAFKA_ANSWERS_WITHIN);
    struct database_configs known = config_databases(arena, trial->old);
    struct database_configs databases = config_databases(arena, trial->new);
    array_foreach(database, databases.items, trial->depth == TRIAL_LOGINS ? databases.count : 0)
        if (!try_database(trial, database, known, err))
            return false;
    array_foreach(outbox, trial->new->outboxes, trial->new->outbox_count)
        if (!stop_requested(&trial->stop) && !try_outbox(trial, clusters, outbox, err))
            return error_wrap(err, "outbox %s", outbox->name);
    array_foreach(inbox, trial->new->inboxes, trial->new->inbox_count)
        if (!stop_requested(&trial->stop) && !try_inbox(trial, clusters, inbox, err))
            return error_wrap(err, "inbox %s", inbox->name);
    if (trial->depth == TRIAL_ALL)
        neighbours_note_changes(trial->old, trial->new, &trial->stop);
    return !stop_requested(&trial->stop) || error_set(err, FAULT_OUTAGE, "its trial was cut short");
}

static void *run(void *context)
{
    struct trial *trial = context;
    neighbours_carry_over(trial->old, trial->new);
    trial->has_passed = try_all(trial, &trial->failure);
    trial->has_finished = true;
    eventfd_write(trial->finished_fd, 1);
    return NULL;
}

struct trial *trial_start(const struct config *old, struct config *new, enum trial_depth depth,
                          int finished_fd)
{
    struct trial *trial = allocate(struct trial, 1);
    *trial = (struct trial){ old, new, depth, .finished_fd = finished_fd };
    stop_init(&trial->stop);
    return must(pthread_create(&trial->thread, NULL, run, trial) == 0 ? trial : NULL);
}

bool trial_has_finished(const struct trial *trial)
{
    return trial->has_finished;
}

bool trial_has_passed(const struct trial *trial, struct error *err)
{
    *err = trial->failure;
    return trial->has_passed;
}

void trial_cancel(struct trial *trial)
{
    if (trial)
        stop_request(&trial->stop);
}

void trial_free(struct trial *trial)
{
    if (!trial)
        return;
    stop_request(&trial->stop);
    pthread_join(trial->thread, NULL);
    stop_destroy(&trial->stop);
    free(trial);
}
