#include "inbox/report.h"

#include <inttypes.h>

#include "observe/log.h"

#define POST_INTERVAL (100 * MILLISECOND)

static void list_holds(struct inbox *inbox)
{
    struct status *status = &inbox->status;
    array_foreach(intake, inbox->consumer->intakes, inbox->consumer->intake_count) {
        const struct standing *standing = standing_of(inbox, intake);
        if (standing->failures == 0 || status->held++ >= HELD_SHOWN)
            continue;
        struct held_row *held = &status->longest_held[status->held - 1];
        scoped(char) reason = text_printable(slice_of(standing->reason));
        *held = (struct held_row){ .attempts = standing->attempts };
        snprintf(held->row, sizeof held->row, "%d:%" PRId64, intake->partition,
                 intake->first->message->offset);
        text_copy(held->topic, sizeof held->topic, intake->topic);
        text_copy(held->reason, sizeof held->reason, reason);
    }
}

void report_post(struct inbox *inbox, bool at_once)
{
    struct status *status = &inbox->status;
    usec_t now = clock_now();
    if (!at_once && now < inbox->next_post)
        return;
    inbox->next_post = now + POST_INTERVAL;
    status->heartbeat = now;
    status->held = 0;
    status->partitions = inbox->consumer ? inbox->consumer->intake_count : 0;
    status->backlog = BACKLOG_UNKNOWN;
    status->has_backlog = inbox->consumer != NULL;
    if (inbox->consumer) {
        status->backlog.rows = consumer_lag(inbox->consumer);
        list_holds(inbox);
    }
    status_post(inbox->job.board, status);
}

static void enter(struct inbox *inbox, enum state state)
{
    if (inbox->status.state == state)
        return;
    if (state == STATE_RELAYING)
        log_info("consuming");
    else if (state == STATE_STANDBY)
        log_info("standing by: the group has given this daemon no partition");
    inbox->status.state = state;
    report_post(inbox, true);
}

void report_working(struct inbox *inbox)
{
    const struct consumer *consumer = inbox->consumer;
    /* The handler lacks a table or a privilege. Records that do not need it still go. */
    array_foreach(standing, inbox->standings, consumer->intake_count)
        if (standing->failures > 0 && standing->kind == FAULT_OUTBOX) {
            error_set(&inbox->status.trouble, FAULT_OUTBOX, "the handler cannot work: %s", standing->reason);
            enter(inbox, STATE_STOPPED);
            return;
        }
    if (consumer->intake_count > 0)
        enter(inbox, STATE_RELAYING);
    else if (consumer->has_joined || inbox->lacks_a_topic)
        enter(inbox, STATE_STANDBY);
    else if (state_is_trouble(inbox->status.state))
        enter(inbox, STATE_STARTING);
}

static void count_error(struct inbox *inbox, enum fault kind, const char *message)
{
    inbox->status.errors[kind]++;
    inbox->status.retries++;
    status_note(&inbox->status, kind, message, clock_wall());
}

void report_trouble(struct inbox *inbox, const struct error *err)
{
    bool is_outage = err->kind == FAULT_OUTAGE;
    enum state state = is_outage ? STATE_OUTAGE : STATE_STOPPED;
    bool is_news = state != inbox->status.state ||
                   (!is_outage && strcmp(err->message, inbox->status.trouble.message) != 0);
    if (is_news || clock_now() - inbox->trouble_logged_at >= MINUTE) {
        log_line(LEVEL_ERROR, err->hint,
                 is_outage ? "%s; will keep trying" : "stopped, and will try again: %s", err->message);
        inbox->trouble_logged_at = clock_now();
    }
    count_error(inbox, is_outage ? FAULT_OUTAGE : FAULT_OUTBOX, err->message);
    inbox->status.trouble = *err;
    enter(inbox, state);
}

void report_missing_topic(struct inbox *inbox, const struct error *err)
{
    log_warn("waiting for a topic: %s", err->message);
    count_error(inbox, FAULT_TOPIC, err->message);
}

void report_hold(struct inbox *inbox, const struct intake *intake, bool is_stranded, const char *hint)
{
    const struct standing *standing = standing_of(inbox, intake);
    scoped(char) news = text_format("record %d:%" PRId64 " of %s", intake->partition,
                                    intake->first->message->offset, intake->topic);
    if (is_stranded || standing->kind == FAULT_OUTBOX)
        log_line(LEVEL_ERROR, hint, "%s stays and holds its partition: %s", news, standing->reason);
    else if (standing->failures == 1)
        log_line(LEVEL_WARN, hint, "%s failed and will be tried again: %s", news, standing->reason);
    scoped(char) incident = text_format("%s: %s", news, standing->reason);
    status_note(&inbox->status, standing->kind, incident, clock_wall());
    inbox->status.retries++;
}
