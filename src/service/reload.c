#include "service/reload.h"

#include <inttypes.h>
#include <systemd/sd-daemon.h>

#include "base/text.h"
#include "observe/log.h"
#include "service/control.h"

#define RENEWAL_RETRY_INTERVAL (2 * SECOND)

void reloader_ask(struct reloader *reloader, int caller)
{
    sd_notifyf(false, "RELOADING=1\nMONOTONIC_USEC=%" PRId64, clock_now());
    reloader->is_asked = true;
    if (caller >= 0)
        *array_push(reloader->callers, reloader->caller_count) = caller;
    trial_cancel(reloader->trial);
}

static void answer_callers(struct reloader *reloader, bool is_done, const char *message, const char *hint)
{
    array_foreach(caller, reloader->callers, reloader->caller_count)
        control_answer(*caller, is_done, message, hint);
    free(take(reloader->callers));
    reloader->caller_count = 0;
}

void reloader_refuse(struct reloader *reloader, const struct error *err)
{
    if (reloader->is_renewal) {
        if (!reloader->renewal_refusal)
            log_line(LEVEL_WARN, err->hint,
                     "a secret has changed, and the old one stays until the new one works: %s", err->message);
        free(reloader->renewal_refusal);
        reloader->renewal_refusal =
            text_format("a secret has changed, and does not work yet: %s", err->message);
        reloader->retry_at = clock_now() + RENEWAL_RETRY_INTERVAL;
        return;
    }
    log_line(LEVEL_ERROR, err->hint, "reload refused, so the old config stays: %s", err->message);
    free(reloader->refusal);
    reloader->refusal = text_format("%s", err->message);
    sd_notify(false, "READY=1");
    answer_callers(reloader, false, err->message, err->hint);
}

void reloader_confirm(struct reloader *reloader)
{
    free(take(reloader->renewal_refusal));
    log_info(reloader->is_renewal ? "took up a secret that has changed" : "reloaded");
    if (reloader->is_renewal)
        return;
    free(take(reloader->refusal));
    /* Whoever has asked since then may have written another config. */
    if (reloader->is_asked)
        return;
    sd_notify(false, "READY=1");
    answer_callers(reloader, true, "", "");
}

static void begin_trial(struct reloader *reloader, const struct config *current, bool is_renewal)
{
    struct error err;
    reloader->is_renewal = is_renewal;
    scoped_struct(config) config =
        is_renewal ? config_renew_secrets(current, &err) : config_load(reloader->path, &err);
    if (!config || !config_narrow(config, reloader->only, &err)) {
        reloader_refuse(reloader, &err);
        return;
    }
    reloader->candidate = take(config);
    reloader->trial = trial_start(current, reloader->candidate, is_renewal ? TRIAL_LOGINS : TRIAL_ALL,
                                  reloader->finished_fd);
}

void reloader_watch_secrets(struct reloader *reloader, const struct config *current, bool is_any_down)
{
    if (reloader->trial || reloader->is_asked)
        return;
    uint64_t print = config_secrets_print_now(current);
    if (print == config_secrets_print(current)) {
        free(take(reloader->renewal_refusal));
    } else if (print != reloader->tried_print || clock_now() >= reloader->retry_at) {
        reloader->tried_print = print;
        reloader->is_urgent = is_any_down;
        begin_trial(reloader, current, true);
    }
}

struct config *reloader_advance(struct reloader *reloader, const struct config *current)
{
    if (reloader->trial && trial_has_finished(reloader->trial)) {
        struct error err;
        bool has_passed = trial_has_passed(reloader->trial, &err);
        trial_free(take(reloader->trial));
        scoped_struct(config) config = take(reloader->candidate);
        if (!reloader->is_asked && (has_passed || (reloader->is_renewal && reloader->is_urgent)))
            return take(config);
        if (!reloader->is_asked)
            reloader_refuse(reloader, &err);
    }
    if (!reloader->trial && reloader->is_asked) {
        reloader->is_asked = false;
        begin_trial(reloader, current, false);
    }
    return NULL;
}

void reloader_cancel(struct reloader *reloader)
{
    trial_cancel(reloader->trial);
    answer_callers(reloader, false, "the daemon is stopping", "");
}

void reloader_clear(struct reloader *reloader)
{
    reloader_cancel(reloader);
    trial_free(reloader->trial);
    config_free(reloader->candidate);
    free(reloader->refusal);
    free(reloader->renewal_refusal);
}
