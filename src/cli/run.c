#include <inttypes.h>
#include <unistd.h>

#include "cli/commands.h"
#include "observe/log.h"
#include "service/file_limit.h"
#include "service/service.h"
#include "timers/schema_timers.h"

#define DEFAULT_TIMEOUT (60 * SECOND)

static void show_progress(const struct overview *overview)
{
    struct status total = { 0 };
    array_foreach(outbox, overview->outboxes, overview->outbox_count)
        status_add(&total, &outbox->status);
    array_foreach(inbox, overview->inboxes, overview->inbox_count)
        status_add(&total, &inbox->status);
    /* The cursor goes back to the start, so that a log line covers this one. */
    fprintf(stderr, "\033[K%" PRIu64 " sent%s, %" PRIu64 " dead-lettered, %zu held\r", total.published,
            overview->inbox_count > 0 ? " or handled" : "", total.dead_letters, total.held);
}

static void explain_leftovers(const struct status *status)
{
    if (status->state == STATE_PAUSED)
        log_error("it is paused, so rows may still be pending");
    else if (status->left > 0)
        log_error("%" PRId64 "%s still pending", status->left,
                  status->left == 1              ? " row is"
                  : status->left >= MOST_COUNTED ? " or more rows are"
                                                 : " rows are");
    else
        log_error("rows may still be pending");

    if (state_is_trouble(status->state))
        log_line(LEVEL_ERROR, status->trouble.hint, "%s", status->trouble.message);
    else if (status->state == STATE_STANDBY)
        log_error("another relay owns this outbox");
    array_foreach(held, status->longest_held, status_held_shown(status))
        log_error("%s%s is held: %s", *held->row ? "row " : "a row", held->row, held->reason);
}

static bool report_inbox(const struct outbox_overview *inbox)
{
    const struct status *status = &inbox->status;
    log_set_inbox(inbox->name);
    log_info("%" PRIu64 " handled, %" PRIu64 " repeated, %" PRIu64 " dead-lettered", status->published,
             status->repeated, status->dead_letters);
    if (status->left == 0)
        return true;
    if (status->state == STATE_PAUSED)
        log_error("it is paused, so records may still be waiting");
    else if (status->left > 0)
        log_error("the lag is still %" PRId64, status->left);
    else
        log_error("records may still be waiting");
    if (state_is_trouble(status->state))
        log_line(LEVEL_ERROR, status->trouble.hint, "%s", status->trouble.message);
    array_foreach(held, status->longest_held, status_held_shown(status))
        log_error("record %s of %s is held: %s", held->row, held->topic, held->reason);
    return false;
}

/* First, since what they release is then pending too. A failure here does not keep the rest back. */
static bool run_due_timers(const struct config *config, usec_t deadline)
{
    struct database_configs databases = config_databases(config->arena, config);
    bool ran = true;
    array_foreach(database, databases.items, databases.count) {
        struct error err;
        if (database->needs_schema && !schema_timers_catch_up(database, deadline, &err)) {
            log_line(LEVEL_ERROR, err.hint, "running the schema's timers: %s", err.message);
            ran = false;
        }
    }
    return ran;
}

static bool report_drain(const struct service *service)
{
    scoped_struct(overview) overview = service_overview(service);
    bool drained = true;
    array_foreach(outbox, overview->outboxes, overview->outbox_count) {
        const struct status *status = &outbox->status;
        log_set_outbox(outbox->name);
        log_info("%" PRIu64 " sent, %" PRIu64 " dead-lettered", status->published, status->dead_letters);
        if (status->left != 0)
            explain_leftovers(status);
        drained &= status->left == 0;
    }
    array_foreach(inbox, overview->inboxes, overview->inbox_count)
        drained &= report_inbox(inbox);
    log_set_outbox(NULL);
    return drained;
}

static int run(const struct invocation *invocation)
{
    bool once = command_flag(invocation, "once");
    usec_t timeout = DEFAULT_TIMEOUT;
    if (!command_duration(invocation, "timeout", &timeout))
        return EXIT_USAGE;
    if (!once && command_flag(invocation, "timeout"))
        return command_misuse(invocation, "--timeout goes with --once");
    int status;
    scoped_struct(config) config = command_config(invocation, &status);
    if (!config)
        return status;
    struct error err;
    if (!files_suffice(config, 0, &err))
        return command_fail(&err);

    array_foreach(outbox, config->outboxes, config->outbox_count)
        outbox->wal.create_slot = command_flag(invocation, "create-slot");

    struct service_options options = {
        .config_path = command_config_path(invocation),
        .only = command_flag(invocation, "outbox"),
        .drain_by = once ? clock_now() + timeout : 0,
        .on_progress = once && isatty(STDERR_FILENO) ? show_progress : NULL,
    };
    bool timers_ran = once && run_due_timers(config, options.drain_by);
    scoped_struct(service) service = service_start(take(config), options, &err);
    if (!service || !service_run(service, &err))
        return command_fail(&err);
    return !once || (report_drain(service) && timers_ran) ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command run_command = {
    .name = "run",
    .summary = "Relay until stopped",
    .flags = {
        { "once", 0, NULL, "Exit once nothing is pending" },
        { "timeout", 0, "DURATION", "With --once, give up after this long (default 60s)" },
        { "create-slot", 0, NULL, "Create a missing replication slot, though events may have been lost" },
    },
    .run = run,
};
