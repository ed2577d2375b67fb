#include "cli/commands.h"
#include "cli/daemon.h"
#include "cli/status_show.h"
#include "cli/status_tenants.h"
#include "config/tenants.h"
#include "inbox/handler.h"
#include "kafka/group.h"
#include "pool/pool.h"
#include "relay/position.h"
#include "source/kind.h"

#define KAFKA_ANSWERS_WITHIN (5 * SECOND)

static void set_text(json_t *object, const char *name, const char *text)
{
    json_object_set_new(object, name, json_printable(text && *text ? text : NULL));
}

static void set_figure(json_t *object, const char *name, int64_t figure)
{
    json_object_set_new(object, name, figure < 0 ? json_null() : json_integer(figure));
}

/* `daemon` is its /status, or NULL. */
static json_t *report_on(const struct database_budget *budget, const struct outbox_config *outbox,
                         const json_t *daemon, bool *fine)
{
    json_t *report = json_pack("{sn ss si sn sn sn}", "name", "source", source_names[outbox->source], "lanes",
                               (int)outbox->lanes, "sharing", "owners", "slot");
    set_text(report, "name", outbox->name);
    json_object_set_new(report, "paused", json_boolean(outbox->paused));
    struct error err;
    struct source_report found = { report, BACKLOG_UNKNOWN, .advice = json_null() };
    scoped_struct(arena) arena = arena_new();
    bool asked = position_look_up(outbox, arena, &found.position, &err) &&
                 (outbox_has_tenants(outbox) ? status_of_tenants
                                             : source_kind_of(outbox)->status)(outbox, &found, &err);
    size_t relays;
    if (asked && budget_pools_lanes(budget, outbox) && (asked = pool_count_relays(outbox, &relays, &err))) {
        set_text(report, "sharing", "spread");
        set_figure(report, "relays", (int64_t)relays);
    }
    *fine &= json_integer_value(json_object_get(json_object_get(report, "tenants"), "in_trouble")) == 0;
    struct backlog backlog = found.backlog;
    json_t *running = daemon_entry(daemon, "outboxes", outbox->name);

    /* A daemon knows at least how long it has seen the oldest row. */
    const json_t *seen_for = json_object_get(running, "oldest_pending_age_seconds");
    if (backlog.rows > 0 && backlog.oldest_age < 0 && json_is_number(seen_for))
        backlog.oldest_age = (usec_t)(json_number_value(seen_for) * SECOND);

    set_figure(report, "backlog", backlog.rows);
    json_object_set_new(report, "backlog_estimated", json_boolean(backlog.estimated));
    set_figure(report, "oldest_pending_age_seconds",
               backlog.oldest_age < 0 ? -1 : backlog.oldest_age / SECOND);
    set_figure(report, "wal_retained_bytes", backlog.wal_bytes);
    set_text(report, "error", asked ? NULL : err.message);
    set_text(report, "hint", asked ? NULL : err.hint);
    json_object_set_new(report, "advice", found.advice);
    json_object_set(report, "daemon", running ?: json_null());
    *fine &= asked && !json_is_string(json_object_get(running, "error"));
    return report;
}

static json_t *report_on_inbox(const struct inbox_config *inbox, struct clusters *clusters,
                               const json_t *daemon, bool *fine)
{
    struct error err;
    const struct cluster *cluster = clusters_get(clusters, &inbox->kafka, &err);
    struct group_lag lag;
    bool measured = cluster && group_measure(cluster, inbox->group, inbox->topics, NULL, &lag, &err);
    scoped_struct(handler) handler = measured ? handler_open(inbox, NULL, &err) : NULL;

    json_t *report = json_object();
    set_text(report, "name", inbox->name);
    json_object_set_new(report, "paused", json_boolean(inbox->paused));
    set_text(report, "group", inbox->group);
    set_figure(report, "partitions", measured ? (int64_t)lag.partitions : -1);
    set_figure(report, "lag", measured ? lag.offsets : -1);
    set_text(report, "error", handler ? NULL : err.message);
    set_text(report, "hint", handler ? NULL : err.hint);
    json_t *running = daemon_entry(daemon, "inboxes", inbox->name);
    json_object_set(report, "daemon", running ?: json_null());
    *fine &= handler && !json_is_string(json_object_get(running, "error"));
    return report;
}

static json_t *report_on_inboxes(const struct config *config, const json_t *daemon, bool *fine)
{
    scoped_struct(clusters) clusters = clusters_new(KAFKA_ANSWERS_WITHIN);
    json_t *inboxes = json_array();
    array_foreach(inbox, config->inboxes, config->inbox_count)
        json_array_append_new(inboxes, report_on_inbox(inbox, clusters, daemon, fine));
    return inboxes;
}

static int run(const struct invocation *invocation)
{
    int status;
    scoped_struct(config) config = command_config(invocation, &status);
    if (!config)
        return status;

    struct error err;
    scoped(json_t) daemon = daemon_status(config, &err);
    bool fine = true;
    struct budgets budgets;
    budgets_plan(config->arena, config, &budgets, &err);
    json_t *outboxes = json_array();
    array_foreach(outbox, config->outboxes, config->outbox_count)
        json_array_append_new(outboxes, report_on(budget_of(budgets, outbox), outbox, daemon, &fine));
    scoped(json_t) report =
        json_pack("{so so}", "outboxes", outboxes, "inboxes", report_on_inboxes(config, daemon, &fine));
    set_text(report, "daemon_error", daemon ? NULL : err.message);
    set_text(report, "reload_error", json_string_value(json_object_get(daemon, "reload_error")));

    if (command_flag(invocation, "json"))
        print_json(take(report));
    else
        status_show(report);
    return fine ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command status_command = {
    .name = "status",
    .summary = "Show each outbox's backlog, its owner, and what is held, and each inbox's lag",
    .flags = { { "json", 0, NULL, "Print one JSON document" } },
    .run = run,
};
