#include "config/option.h"
#include "cursor/backlog.h"
#include "cursor/commands.h"
#include "source/tokens.h"

#define CLOCKS                                                                                        \
    "now current_timestamp clock_timestamp statement_timestamp transaction_timestamp localtimestamp " \
    "current_date current_time localtime 'now' 'today' 'tomorrow' 'yesterday'"

static const struct unused_key unused_keys[] = {
    { "sent", "never writes to the table" },
    { "dead", "never writes to the table" },
    { "cleanup.column", "never writes to the table" },
    { "cleanup.after", "never writes to the table" },
    { "order_by", "sends in the order of `id`" },
    { "lanes", "has a single position" },
    { "marker_topic", "commits its position in cursor.topic" },
    { 0 },
};

static bool reads_the_clock(struct arena *arena, const char *condition)
{
    for (const struct token *token = tokens_of(arena, condition); token->text.size > 0; token++)
        if (token_is(token, CLOCKS))
            return true;
    return false;
}

static bool finish_config(const struct binding *binding, struct outbox_config *outbox)
{
    struct cursor_config *cursor = &outbox->cursor;
    if (outbox->pooled == POOLING_ON)
        return refuse_for_source(binding, outbox, "pooled", "needs a direct connection");
    if (strcmp(outbox->table.text, SCHEMA_OUTBOX) == 0)
        return refuse_for_source(binding, outbox, "source", "would never empty " SCHEMA_OUTBOX);
    if (outbox->pending.text && reads_the_clock(binding->arena, outbox->pending.text))
        return refuse_for_source(binding, outbox, "pending",
                                 "asks about each row once, so one that is not due yet would never be sent");
    if (cursor->start.text && !start_is_well_formed(cursor->start.text))
        return binding_refuse(binding, "cursor.start",
                              "this must be beginning, end, or the id of the first row to send");
    cursor->topic = cursor->topic ?: default_topic(binding->arena, "outboxd.cursors.", outbox->name);
    outbox->position_name = outbox->marker_topic = cursor->topic;
    outbox->only_reads = true;
    if (strcmp(cursor->topic, outbox->dead_letter.topic) == 0 ||
        strcmp(cursor->topic, outbox->topic.text ?: "") == 0)
        return binding_refuse(binding, "cursor.topic", "the position needs a topic of its own");
    return check_topic_name(binding, "cursor.topic", cursor->topic);
}

static struct source *open_source(const struct outbox_config *outbox, unsigned lane, const struct stop *stop,
                                  struct error *err)
{
    (void)lane;
    struct cursor *cursor = cursor_open(outbox, stop, err);
    return cursor ? &cursor->source : NULL;
}

const struct source_kind cursor_kind = {
    .unused_keys = unused_keys,
    .finish_config = finish_config,
    .position_key = "cursor.topic",
    .open = open_source,
    .measure_backlog = cursor_backlog_task_new,
    .check = cursor_check,
    .peek = cursor_peek,
    .status = cursor_status,
    .prepare_lookup = cursor_prepare_lookup,
    .describe_position = cursor_describe,
    .is_start = start_is_well_formed,
};
