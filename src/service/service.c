#include "service/service.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <systemd/sd-daemon.h>
#include <systemd/sd-event.h>
#include <unistd.h>

#include "base/text.h"
#include "deadletter/letter.h"
#include "observe/log.h"
#include "observe/trace.h"
#include "relay/skips.h"
#include "service/control.h"
#include "service/memory.h"
#include "service/reload.h"
#include "service/roster.h"
#include "service/routes.h"

#define STOP_MARGIN (30 * SECOND)
#define SECRETS_INTERVAL (SECOND / 2)
#define PROGRESS_INTERVAL (200 * MILLISECOND)

enum phase {
    PHASE_RUNNING,
    PHASE_RELOADING, /* waiting for the workers that the new config has no use for */
    PHASE_STOPPING,
};

struct service {
    struct service_options options;
    enum phase phase;
    struct roster roster;
    sd_event *loop;
    struct http *http;       /* NULL when off */
    struct control *control; /* NULL with `run --once`, or if it could not be had */
    struct reloader reloader;
    struct history history;
    usec_t started;
    usec_t tick_interval;
    usec_t longest_claim; /* of any config so far, whose workers may still run */
    bool has_watchdog;
    bool was_stuck;
    char *status_line; /* as systemd last heard it */
    usec_t next_look_at_secrets;
};

struct overview *service_overview(const struct service *service)
{
    struct overview *overview = allocate(struct overview, 1);
    overview->started = service->started;
    overview->stopping = service->phase == PHASE_STOPPING;
    overview->reload_error = service->reloader.refusal ?: service->reloader.renewal_refusal;
    roster_survey(&service->roster, overview);
    return overview;
}

static struct reply on_request(void *context, const char *path)
{
    struct service *service = context;
    scoped_struct(overview) overview = service_overview(service);
    return routes_answer(path, overview, &service->history);
}

static void tell_systemd(struct service *service, const struct overview *overview)
{
    if (service->has_watchdog && !overview->stuck)
        sd_notify(false, "WATCHDOG=1");
    scoped(char) line = overview_line(overview);
    if (slice_equal(slice_of(line), slice_of(service->status_line)))
        return;
    sd_notifyf(false, "STATUS=%s", line);
    free(service->status_line);
    service->status_line = take(line);
}

static void watch_secrets(struct service *service, const struct overview *overview)
{
    if (service->phase != PHASE_RUNNING || service->options.drain_by ||
        clock_now() < service->next_look_at_secrets)
        return;
    service->next_look_at_secrets = clock_now() + SECRETS_INTERVAL;
    bool is_any_down = false;
    array_foreach(outbox, overview->outboxes, overview->outbox_count)
        is_any_down |= outbox->status.state == STATE_OUTAGE;
    array_foreach(inbox, overview->inboxes, overview->inbox_count)
        is_any_down |= inbox->status.state == STATE_OUTAGE;
    reloader_watch_secrets(&service->reloader, service->roster.config, is_any_down);
}

static int on_tick(sd_event_source *source, uint64_t due, void *context)
{
    (void)due;
    struct service *service = context;
    scoped_struct(overview) overview = service_overview(service);
    tell_systemd(service, overview);
    if (overview->stuck && !service->was_stuck)
        log_error("a worker has been silent for longer than any timeout explains: %s", service->status_line);
    service->was_stuck = overview->stuck;
    if (service->http)
        history_record(&service->history, overview, clock_now());
    if (service->options.on_progress)
        service->options.on_progress(overview);
    watch_secrets(service, overview);
    memory_give_back();
    sd_event_source_set_time_relative(source, (uint64_t)service->tick_interval);
    return sd_event_source_set_enabled(source, SD_EVENT_ONESHOT);
}

static bool listen_on(struct service *service, struct setting address, struct error *err)
{
    http_free(take(service->http));
    if (!address.text || service->options.drain_by)
        return true;
    service->http = http_open(service->loop, address, on_request, service, err);
    return service->http != NULL;
}

/* The old address is given up first, since the new one may overlap it. */
static bool move_listener(struct service *service, struct setting to, struct error *err)
{
    struct setting from = service->roster.config->http_listen;
    if ((service->http && slice_equal(slice_of(from.text), slice_of(to.text))) || listen_on(service, to, err))
        return true;
    struct error lost;
    if (!listen_on(service, from, &lost))
        log_error("%s", lost.message);
    return false;
}

static void adopt(struct service *service, struct config *config)
{
    log_configure(config->log);
    trace_enable(config->otlp_endpoint.text != NULL);
    array_foreach(outbox, config->outboxes, config->outbox_count)
        service->longest_claim = MAX(service->longest_claim, outbox->claim_timeout);
    array_foreach(inbox, config->inboxes, config->inbox_count)
        service->longest_claim = MAX(service->longest_claim, inbox->claim_timeout);
    roster_adopt(&service->roster, config, service->options.drain_by);
}

/* All that can fail comes before anything that cannot be undone. */
static void take_up_config(struct service *service)
{
    struct error err;
    scoped_struct(config) config = reloader_advance(&service->reloader, service->roster.config);
    if (config && move_listener(service, config->http_listen, &err)) {
        service->phase = PHASE_RELOADING;
        adopt(service, take(config));
    } else if (config) {
        reloader_refuse(&service->reloader, &err);
    }
}

/* Takes the next step of a reload or a stop, if the workers that it waited for have finished. */
static int advance(struct service *service)
{
    struct roster *roster = &service->roster;
    if (service->phase == PHASE_RUNNING)
        take_up_config(service);
    if (service->phase == PHASE_RELOADING && roster_fill(roster)) {
        service->phase = PHASE_RUNNING;
        reloader_confirm(&service->reloader);
        take_up_config(service);
    }
    if (service->phase == PHASE_RELOADING || !roster_has_finished(roster, DUTY_DELIVER))
        return 0;
    roster_stop(roster, DUTY_ASSIST);
    roster_stop(roster, DUTY_REPORT);
    bool done = roster_has_finished(roster, DUTY_ASSIST) && roster_has_finished(roster, DUTY_REPORT);
    return done ? sd_event_exit(service->loop, 0) : 0;
}

static int on_worker_finished(sd_event_source *source, int fd, uint32_t events, void *service)
{
    (void)source, (void)events;
    eventfd_t count;
    eventfd_read(fd, &count);
    return advance(service);
}

static void on_control(void *context, const struct control_request *request, int caller)
{
    struct service *service = context;
    uint64_t letter;
    if (service->phase == PHASE_STOPPING) {
        control_answer(caller, false, "the daemon is stopping", "");
    } else if (request->verb == CONTROL_SKIP) {
        bool is_done = skips_ask(request->outbox, request->row, &letter);
        control_answer(caller, is_done, letter_id(letter).text, "");
    } else {
        log_forget_repeats();
        reloader_ask(&service->reloader, caller);
        advance(service);
    }
}

static int on_signal(sd_event_source *source, const struct signalfd_siginfo *signal, void *context)
{
    (void)source;
    struct service *service = context;
    log_forget_repeats();
    if (signal->ssi_signo == SIGHUP && !service->options.drain_by) {
        if (service->phase != PHASE_STOPPING)
            reloader_ask(&service->reloader, -1);
        return advance(service);
    }
    log_info("stopping on SIG%s", sigabbrev_np((int)signal->ssi_signo));
    /* To be killed at TimeoutStopSec= would repeat the batch in flight. */
    sd_notifyf(false, "STOPPING=1\nEXTEND_TIMEOUT_USEC=%" PRId64, service->longest_claim + STOP_MARGIN);
    service->phase = PHASE_STOPPING;
    reloader_cancel(&service->reloader);
    roster_stop(&service->roster, DUTY_DELIVER);
    roster_stop(&service->roster, DUTY_ASSIST);
    return advance(service);
}

static bool succeeded(int code, struct error *err)
{
    return code >= 0 || error_set(err, FAULT_OUTAGE, "the event loop failed: %s", strerrordesc_np(-code));
}

static bool watch_signals(struct service *service, struct error *err)
{
    static const int watched[] = { SIGTERM, SIGINT, SIGHUP };
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGPIPE);
    array_foreach(number, watched, LENGTH(watched)) {
        /* Under nohup, `run --once` must outlive its terminal. */
        struct sigaction action;
        if (*number == SIGHUP && service->options.drain_by && sigaction(SIGHUP, NULL, &action) == 0 &&
            action.sa_handler == SIG_IGN)
            continue;
        sigaddset(&blocked, *number);
        pthread_sigmask(SIG_BLOCK, &blocked, NULL);
        if (!succeeded(sd_event_add_signal(service->loop, NULL, *number, on_signal, service), err))
            return false;
    }
    return true;
}

static bool set_up_loop(struct service *service, struct error *err)
{
    uint64_t watchdog;
    service->has_watchdog = sd_watchdog_enabled(false, &watchdog) > 0;
    service->tick_interval = service->options.on_progress ? PROGRESS_INTERVAL : SECOND;
    if (service->has_watchdog)
        service->tick_interval = MIN(service->tick_interval, (usec_t)(watchdog / 4));

    int finished_fd = service->roster.finished_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return succeeded(finished_fd < 0 ? -errno : sd_event_new(&service->loop), err) &&
           watch_signals(service, err) &&
           succeeded(sd_event_add_io(service->loop, NULL, finished_fd, EPOLLIN, on_worker_finished, service),
                     err) &&
           succeeded(sd_event_add_time_relative(service->loop, NULL, CLOCK_MONOTONIC, 0, MILLISECOND, on_tick,
                                                service),
                     err);
}

struct service *service_start(struct config *config, struct service_options options, struct error *err)
{
    scoped_struct(service) service = allocate(struct service, 1);
    memory_limit_slack();
    service->options = options;
    service->started = clock_wall();
    adopt(service, config);
    if (!set_up_loop(service, err) || !listen_on(service, config->http_listen, err))
        return NULL;
    service->reloader =
        (struct reloader){ options.config_path, options.only, .finished_fd = service->roster.finished_fd };
    struct error no_socket;
    if (!options.drain_by && !(service->control = control_open(service->loop, options.config_path, on_control,
                                                               service, &no_socket)))
        log_warn("%s; HUP still reloads", no_socket.message);
    roster_fill(&service->roster);
    /* Whether or not the servers answer: an outage must not hold up the boot. */
    sd_notify(false, "READY=1");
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
    reloader_clear(&service->reloader);
    control_free(service->control);
    http_free(service->http);
    roster_clear(&service->roster);
    history_clear(&service->history);
    sd_event_unref(service->loop);
    close(service->roster.finished_fd);
    free(service->status_line);
    free(service);
}
