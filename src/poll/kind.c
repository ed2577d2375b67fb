#include <sys/param.h>

#include "config/option.h"
#include "poll/check.h"
#include "poll/cleanup.h"
#include "poll/probe.h"
#include "poll/standing.h"
#include "source/backlog.h"

#define SCHEMA_PENDING "dead_reason IS NULL"

static bool finish_config(const struct binding *binding, struct outbox_config *outbox)
{
    if (strcmp(outbox->table.text, SCHEMA_OUTBOX) == 0) {
        outbox->pending.text = outbox->pending.text ?: SCHEMA_PENDING;
        outbox->sent.text = outbox->sent.text ?: "delete";
        outbox->dead.text = outbox->dead.text ?: "dead_reason = $error";
        /* Another condition may be one that an update can meet. */
        if (!binding_has(binding, "insert_only"))
            outbox->insert_only = strcmp(outbox->pending.text, SCHEMA_PENDING) == 0;
    }
    if (!outbox->dead.text)
        outbox->dead = outbox->sent;
    return (outbox->pending.text || binding_require(binding, "pending")) &&
           (outbox->sent.text || binding_require(binding, "sent"));
}

/* Each claim leaves out the rows of those before it, and so gives the next page. */
static bool page_through(struct peek *peek, const struct outbox_config *outbox, struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    scoped_struct(source) source = NULL;
    struct claim claim = { .rows.items = arena_array(arena, struct slice, peek->wanted), .unlocked = true };
    for (bool more = true; more && peek->shown < peek->wanted;) {
        scoped_struct(batch) batch = batch_new();
        source = source ?: poll_open(outbox, 0, NULL, err);
        if (!source || !source->claim(source, &claim, batch, err))
            return false;
        source->abandon(source);

        /* A pager can hold this up for ever, and the server drops a silent connection. */
        usec_t dropped_at = clock_now() + outbox->claim_timeout / 2;
        for (size_t i = 0; i < batch->count && peek->shown < peek->wanted; i++) {
            peek->show(peek, &batch->events[i]);
            claim.rows.items[claim.rows.count++] = arena_copy(arena, row_ref_bytes(&batch->events[i].ref));
        }
        if (clock_now() > dropped_at)
            source_free(take(source));
        more = !batch->exhaustive;
    }
    return true;
}

static bool peek_pending(struct peek *peek, struct error *err)
{
    /* All lanes as one, and nothing that only a relay needs. */
    struct outbox_config outbox = *peek->outbox;
    outbox.lanes = 1;
    outbox.listen = NULL;
    outbox.batch_size = (unsigned)MIN(outbox.batch_size, peek->wanted);
    if (!page_through(peek, &outbox, err))
        return false;
    if (peek->shown == 0)
        peek->note("%s: nothing is pending", outbox.name);
    return true;
}

static json_t *advice_on(const struct outbox_config *outbox)
{
    struct error advice;
    struct poller *poller = poller_open(outbox, NULL, &advice);
    scoped_struct(source) source = poller ? &poller->source : NULL;
    if (!poller || !probe_dead_rows(poller, &advice))
        return json_null();
    return json_pack("{ss ss}", "warning", advice.message, "hint", advice.hint);
}

static bool report_status(const struct outbox_config *outbox, struct source_report *report, struct error *err)
{
    scoped_struct(pg) pg = pg_connect_for(outbox, "status", err);
    if (!pg)
        return false;
    const char *sharing = outbox->ordering == ORDERING_NONE ? "unordered" : pg->pooled ? "pooled" : NULL;
    json_object_set_new(report->json, "sharing", json_printable(sharing));
    pg_begin(pg);
    bool found = ownership_report(pg, outbox, report->json, err);
    pg_rollback(pg);
    if (!found || !backlog_measure(pg, outbox, &report->backlog, err))
        return false;
    pg_free(take(pg));
    report->advice = advice_on(outbox);
    return true;
}

const struct source_kind poll_kind = {
    .finish_config = finish_config,
    .can_share_connections = true,
    .open = poll_open,
    .measure_backlog = backlog_task_new,
    .clean_up = cleanup_task_new,
    .check = poll_check,
    .peek = peek_pending,
    .status = report_status,
    .prepare_lookup = poll_prepare_lookup,
};
