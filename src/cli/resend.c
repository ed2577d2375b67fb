#include <inttypes.h>
#include <sys/param.h>
#include <systemd/sd-id128.h>

#include "base/topic.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/tables.h"
#include "kafka/publisher.h"
#include "observe/status.h"
#include "source/encoder.h"

#define STATEMENT_TIMEOUT (5 * MINUTE)
#define KAFKA_MOVES_WITHIN (20 * SECOND)
#define RETRY_INTERVAL (200 * MILLISECOND)
#define PROGRESS_LINE_INTERVAL (10 * SECOND)
#define FIRST_ID_HEADER "outboxd.resent"

struct resend {
    const char *where;
    const char *order_by;
    const char *to;
    bool is_dry;
    bool has_new_ids;

    struct publisher *publisher;
    struct encoder *encoder;
    struct grid *grid;
    int64_t total; /* of the tables so far */
    int64_t sent;
    int64_t failed;
    int64_t unsent; /* rows that have not been sent a first time */
    usec_t next_line;
    char last_row[sizeof(struct held_row){ 0 }.row];
};

static struct slice random_uuid(struct arena *arena)
{
    sd_id128_t id;
    must(sd_id128_randomize(&id) >= 0 ? &id : NULL);
    return slice_of(arena_format(arena, SD_ID128_UUID_FORMAT_STR, SD_ID128_FORMAT_VAL(id)));
}

static void give_new_id(struct arena *arena, struct record *record)
{
    struct slice id = random_uuid(arena);
    struct slice old = { 0 };
    struct header *headers = arena_array(arena, struct header, record->header_count + 1);
    size_t count = 0;
    array_foreach(header, record->headers, record->header_count) {
        bool is_id =
            slice_equal(header->name, slice_of("id")) || slice_equal(header->name, slice_of("ce_id"));
        old = is_id ? header->value : old;
        if (!slice_equal(header->name, slice_of(SOURCE_HEADER)))
            headers[count++] = (struct header){ header->name, is_id ? id : header->value };
    }
    if (old.data)
        headers[count++] = (struct header){ slice_of(FIRST_ID_HEADER), old };
    record->headers = headers;
    record->header_count = count;
}

static void note_failure(struct resend *resend, const struct event *event, const char *reason)
{
    resend->failed++;
    print_note("outboxd: row %s: %s", event->label.data ?: "without an id", reason);
}

static void note_sent(struct resend *resend, const struct event *event)
{
    resend->sent++;
    text_copy(resend->last_row, sizeof resend->last_row, event->label.data ?: "");
}

static const struct event *event_of(const struct outgoing *outgoing)
{
    return (const struct event *)((const char *)outgoing->record - offsetof(struct event, record));
}

/* Leaves in the wave what has to go again, and gives the reason if a topic or a partition holds it up. */
static const char *take_reports(struct resend *resend, struct wave *wave, bool *is_unanswered)
{
    const char *reason = NULL;
    size_t left = 0;
    wave_foreach(outgoing, *wave) {
        const struct delivery_report report = outgoing->report;
        *is_unanswered |= report.status == REPORT_IN_FLIGHT;
        if (report.status == REPORT_DELIVERED) {
            note_sent(resend, event_of(outgoing));
        } else if (report.status == REPORT_REFUSED) {
            note_failure(resend, event_of(outgoing), report.reason);
        } else {
            reason = report.status >= REPORT_NO_TOPIC ? report.reason : reason;
            wave->items[left++] =
                (struct outgoing){ outgoing->record,
                                   .max_flight_records =
                                       report.max_flight_records ?: outgoing->max_flight_records };
        }
    }
    wave->count = left;
    return reason;
}

/* What is left stays in its order, so none overtakes one that has to wait. */
static bool send_in_order(struct resend *resend, struct wave wave, struct error *err)
{
    usec_t deadline = clock_now() + KAFKA_MOVES_WITHIN;
    while (wave.count > 0) {
        size_t before = wave.count;
        bool is_unanswered = false;
        if (!publisher_ready(resend->publisher, deadline, err))
            return false;
        publisher_send(resend->publisher, wave, clock_now() + KAFKA_MOVES_WITHIN);
        const char *reason = take_reports(resend, &wave, &is_unanswered);
        if (wave.count < before)
            deadline = clock_now() + KAFKA_MOVES_WITHIN;
        if (is_unanswered || clock_now() >= deadline)
            return error_set(err, FAULT_OUTAGE, "%s", reason ?: "Kafka has stopped confirming records");
        stop_wait(
            NULL, -1, 0,
            MAX(publisher_throttled_until(resend->publisher), reason ? clock_now() + RETRY_INTERVAL : 0));
    }
    return true;
}

static void show(struct resend *resend, const struct event *event, const char *tenant)
{
    scoped(char) row = text_format("%s%s%s", tenant ?: "", tenant ? ":" : "", event->label.data ?: "");
    grid_add(resend->grid, (struct slice[]){ slice_of(row), event->record.topic, event->record.key });
    resend->sent++;
}

static bool resend_batch(struct resend *resend, const struct outbox_config *config, struct batch *batch,
                         const enum standing *standings, struct error *err)
{
    struct wave wave = { batch->arena, arena_array(batch->arena, struct outgoing, batch->count), 0 };
    batch_foreach(event, batch) {
        enum standing standing = *standings++;
        if (standing != STANDING_SENT && standing != STANDING_SETTLED && standing != STANDING_UNCONFIRMED) {
            resend->unsent++;
            continue;
        }
        if (resend->encoder && event_is_sound(event))
            encoder_encode_one(resend->encoder, batch->arena, event);
        if (event->flaw == FLAW_NO_SCHEMA)
            return error_set(err, FAULT_OUTAGE, "%s", event->reason);
        if (resend->has_new_ids)
            give_new_id(batch->arena, &event->record);
        if (!event_is_sound(event))
            note_failure(resend, event, event->reason);
        else if (resend->is_dry)
            show(resend, event, config->tenant.label);
        else
            wave.items[wave.count++].record = &event->record;
    }
    return send_in_order(resend, wave, err);
}

/* A log gets a line now and then, where a terminal has one that moves. */
static void show_progress(struct resend *resend)
{
    int64_t done = resend->sent + resend->failed + resend->unsent;
    progress_show("resending", done, resend->total);
    if (clock_now() < resend->next_line)
        return;
    resend->next_line = clock_now() + PROGRESS_LINE_INTERVAL;
    print_note("%" PRId64 " of %" PRId64 " rows done", done, resend->total);
}

static bool select_rows(struct resend *resend, struct lookup *lookup, struct error *err)
{
    const char *where = sql_fragment(lookup->arena, resend->where);
    const char *order = resend->order_by ? arena_format(lookup->arena, "ORDER BY %s",
                                                        sql_fragment(lookup->arena, resend->order_by))
                                         : lookup->order_sql;
    if (!order) {
        error_set(err, FAULT_OUTBOX, "the table's id does not tell the order of its rows");
        return error_hint(err, "name the column that does: --order-by created_at");
    }
    int64_t count;
    const char *flag = !lookup_count(lookup, where, &count, err)   ? "--where"
                       : !lookup_select(lookup, where, order, err) ? "--order-by"
                                                                   : NULL;
    resend->total += count;
    if (flag)
        error_disclose(err);
    return !flag || mapping_blame(lookup->mapping->table, flag, err);
}

static bool resend_table(struct lookup *lookup, void *context, struct error *err)
{
    struct resend *resend = context;
    if (!select_rows(resend, lookup, err))
        return false;
    for (;;) {
        scoped_struct(batch) batch = batch_new();
        enum standing *standings;
        if (!lookup_next(lookup, batch, &standings, err))
            return false;
        if (batch->count == 0)
            return true;
        if (!resend_batch(resend, lookup->mapping->config, batch, standings, err))
            return false;
        show_progress(resend);
    }
}

static bool resend_outbox(struct resend *resend, const struct outbox_config *own, struct error *err)
{
    static const struct heading headings[] = { { "ROW", .widest = 64 },
                                               { "TOPIC", .widest = 64 },
                                               { "KEY", .widest = 64 } };
    if (own->sent.text && strcmp(own->sent.text, "delete") == 0)
        return error_set(err, FAULT_OUTBOX, "\"sent: delete\" leaves no rows to send again");
    struct outbox_config outbox = outbox_sending_to(own, resend->to);
    scoped_struct(publisher) publisher = publisher_new(&outbox.kafka, NULL, KAFKA_MOVES_WITHIN);
    scoped_struct(encoder) encoder = outbox.registry ? encoder_new(&outbox) : NULL;
    scoped_struct(grid) grid = grid_new(headings, LENGTH(headings));
    resend->publisher = publisher;
    resend->encoder = encoder;
    resend->grid = grid;
    resend->next_line = clock_now() + PROGRESS_LINE_INTERVAL;
    bool has_ended = tables_visit(&outbox, "resend", STATEMENT_TIMEOUT, resend_table, resend, err);
    resend->publisher = NULL;
    resend->encoder = NULL;
    resend->grid = NULL;
    return has_ended;
}

static int conclude(const struct resend *resend, bool has_ended, const struct error *err)
{
    progress_clear();
    if (resend->unsent > 0)
        print_note("left out %" PRId64 " that had not been sent; `outboxd find` says why not",
                   resend->unsent);
    if (has_ended || resend->sent > 0)
        printf("%" PRId64 " %s, %" PRId64 " failed\n", resend->sent,
               resend->is_dry ? "would be resent" : "resent", resend->failed);
    if (has_ended)
        return resend->failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
    if (*resend->last_row)
        print_note("outboxd: stopped near row %s", resend->last_row);
    return command_fail(err);
}

static int run(const struct invocation *invocation)
{
    struct resend resend = { command_flag(invocation, "where"), command_flag(invocation, "order-by"),
                             command_flag(invocation, "to"), command_flag(invocation, "dry-run"),
                             .has_new_ids = command_flag(invocation, "new-ids") };
    if (!resend.where || !resend.where[strspn(resend.where, " \t\n;")])
        return command_misuse(invocation, "resend needs --where, with an SQL condition; `true` is every row");
    if (resend.to && !topic_name_is_legal(slice_of(resend.to)))
        return command_misuse(invocation, "--to takes a topic's name: " TOPIC_NAME_RULE);
    int status;
    scoped_struct(config) config = command_config(invocation, &status);
    if (!config)
        return status;
    if (config->outbox_count != 1)
        return command_misuse(invocation, config->outbox_count
                                              ? "--outbox must name the outbox to resend from"
                                              : "there is no outbox to resend from");
    if (config->outboxes->paused && !resend.is_dry)
        print_note("%s is paused, which does not hold this back", config->outboxes->name);
    struct error err;
    return conclude(&resend, resend_outbox(&resend, config->outboxes, &err), &err);
}

const struct command resend_command = {
    .name = "resend",
    .summary = "Send rows again that have been sent, in order, and leave the table alone",
    .flags = {
        { "where", 0, "SQL", "The condition for the rows" },
        { "to", 0, "TOPIC", "Send to this topic instead of their own" },
        { "new-ids", 0, NULL, "Give each a new id, so that no consumer takes it for a repeat" },
        { "order-by", 0, "SQL", "Send in this order instead of the outbox's" },
        { "dry-run", 0, NULL, "List the rows, and send nothing" },
    },
    .run = run,
};
