#include "relay/account.h"

#include "base/text.h"
#include "deadletter/letter.h"
#include "observe/log.h"
#include "observe/trace.h"
#include "relay/state.h"

#define POST_INTERVAL (100 * MILLISECOND)

void account_post(struct relay *relay, bool at_once)
{
    usec_t now = clock_now();
    if (!at_once && now < relay->account.next_post)
        return;
    relay->account.next_post = now + POST_INTERVAL;
    relay->account.status.heartbeat = now;
    relay->account.status.waits_for = relay->source ? relay->source->waits_for : NULL;
    holds_report(relay->holds, &relay->account.status);
    status_post(relay->job.board, &relay->account.status);
}

void account_state(struct relay *relay, enum state state)
{
    if (relay->account.status.state == state)
        return;
    if (state == STATE_RELAYING)
        log_info("relaying");
    else if (state == STATE_STANDBY)
        log_info("standing by: another relay owns this %s", relay->config->lanes > 1 ? "lane" : "outbox");
    relay->account.status.state = state;
    account_post(relay, true);
}

static enum fault fault_of(const struct event *event)
{
    if (event->settling == SETTLING_REFUSED)
        return FAULT_SETTLING;
    return event->outcome == OUTCOME_NO_TOPIC || event->outcome == OUTCOME_NO_PARTITION ? FAULT_TOPIC
                                                                                        : FAULT_ROW;
}

static void tell(struct status *status, struct arena *arena, const struct event *event)
{
    scoped(char) reason = hold_reason(event);
    const char *row = event->label.data ? arena_format(arena, "row %.100s", event->label.data) : "a row";
    if (event->outcome == OUTCOME_DEAD && !event->resumed)
        log_warn("%s became dead letter %s: %s", row, letter_id(arena, &event->identity), reason);
    else if (event->settling == SETTLING_REFUSED)
        log_error("%s cannot be settled: %s", row, reason);
    else if (event->unburied || event->outcome == OUTCOME_OVERSIZE)
        log_error("%s stays and holds its key: %s", row, reason);
    else if (event->outcome == OUTCOME_NO_TOPIC)
        log_warn("rows wait for their topic: %s", reason);
    else if (event->outcome == OUTCOME_BAD)
        log_warn("%s failed and will be tried again: %s", row, reason);
    else
        log_line(event->outcome == OUTCOME_LOCKED ? LEVEL_INFO : LEVEL_WARN, NULL, "%s waits: %s", row,
                 reason);
    if (event->outcome != OUTCOME_LOCKED)
        status_note(status, fault_of(event), arena_format(arena, "%s: %s", row, reason), clock_wall());
}

static bool will_be_retried(const struct event *event)
{
    return event->settling == SETTLING_REFUSED || event->outcome == OUTCOME_BAD ||
           event->outcome == OUTCOME_OVERSIZE || event->outcome == OUTCOME_NO_TOPIC ||
           event->outcome == OUTCOME_NO_PARTITION;
}

void account_claim(struct relay *relay, struct batch *batch)
{
    relay->account.tracks = trace_begin(batch);
}

void account_round(struct relay *relay, struct batch *batch, usec_t started)
{
    struct status *status = &relay->account.status;
    usec_t took = clock_now() - started;
    uint64_t published = 0;
    batch_foreach(event, batch) {
        bool fresh_letter = event->outcome == OUTCOME_DEAD && !event->resumed;
        bool retried = will_be_retried(event);
        published += event->outcome == OUTCOME_DELIVERED && !event->resumed;
        status->dead_letters += fresh_letter;
        status->retries += retried;
        if (retried || fresh_letter)
            status->errors[fault_of(event)]++;
        if (event->newly_held || fresh_letter)
            tell(status, batch->arena, event);
    }
    status->published += published;
    status_time_delivery(status, took, published);
    trace_end(take(relay->account.tracks), batch, relay->config->name, took);
}

void account_late(struct relay *relay, struct late_tally tally)
{
    relay->account.status.published += tally.published;
    relay->account.status.dead_letters += tally.dead_letters;
}

void account_trouble(struct relay *relay, const struct error *err)
{
    usec_t now = clock_now();
    enum state state = err->kind == FAULT_OUTAGE ? STATE_OUTAGE : STATE_STOPPED;
    bool is_news = state != relay->account.status.state ||
                   strcmp(err->message, relay->account.status.trouble.message) != 0;
    /* Many of the libraries' messages count milliseconds, and so differ each time. */
    usec_t quiet = !is_news                                                      ? MINUTE
                   : state == relay->account.status.state && relay->failures > 3 ? 15 * SECOND
                                                                                 : 0;
    if (now - relay->account.trouble_logged_at >= quiet) {
        log_line(LEVEL_ERROR, err->hint,
                 state == STATE_OUTAGE ? "%s; will keep trying" : "stopped, and will try again: %s",
                 err->message);
        relay->account.trouble_logged_at = now;
    }
    enum fault kind = err->kind == FAULT_CONFIG ? FAULT_OUTBOX : err->kind;
    relay->account.status.errors[kind]++;
    relay->account.status.retries++;
    status_note(&relay->account.status, kind, err->message, clock_wall());
    relay->account.status.trouble = *err;
    account_state(relay, state);
}

void account_open(struct relay *relay)
{
    relay->account = (struct account){ .status.left = -1, .trouble_logged_at = -MINUTE };
}

void account_close(struct relay *relay)
{
    account_post(relay, true);
}
