#include "observe/overview.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/text.h"

/* A lane that another relay owns says the least about its outbox. */
static const enum state worst_first[] = { STATE_STOPPED, STATE_OUTAGE,   STATE_STALLED, STATE_STARTING,
                                          STATE_PAUSED,  STATE_RELAYING, STATE_STANDBY };

void overview_free(struct overview *overview)
{
    if (!overview)
        return;
    array_foreach(schema, overview->schemas, overview->schema_count)
        schema_figures_free(*schema);
    free((void *)overview->schemas);
    free(overview->inboxes);
    array_foreach(outbox, overview->outboxes, overview->outbox_count)
        free(outbox->tenants);
    free(overview->outboxes);
    free(overview);
}

struct outbox_overview *overview_add_outbox(struct overview *overview, const char *name)
{
    struct outbox_overview *outbox = array_push(overview->outboxes, overview->outbox_count);
    outbox->name = name;
    outbox->status.backlog = BACKLOG_UNKNOWN;
    return outbox;
}

struct outbox_overview *overview_add_inbox(struct overview *overview, const char *name)
{
    struct outbox_overview *inbox = array_push(overview->inboxes, overview->inbox_count);
    inbox->name = name;
    inbox->status.backlog = BACKLOG_UNKNOWN;
    return inbox;
}

void overview_add_schema(struct overview *overview, struct schema_figures *schema)
{
    if (!schema)
        return;
    array_foreach(known, overview->schemas, overview->schema_count)
        if (strcmp((*known)->server, schema->server) == 0 &&
            strcmp((*known)->database, schema->database) == 0) {
            struct schema_figures *spare = (*known)->error ? *known : schema;
            *known = (*known)->error ? schema : *known;
            schema_figures_free(spare);
            return;
        }
    *array_push(overview->schemas, overview->schema_count) = schema;
}

bool state_is_worse(enum state state, enum state than)
{
    const enum state *first = worst_first;
    while (*first != state && *first != than)
        first++;
    return *first != than;
}

void overview_add_lane(struct outbox_overview *outbox, const struct status *lane)
{
    struct status *total = &outbox->status;
    if (outbox->lanes++ == 0 || state_is_worse(status_state(lane), total->state)) {
        total->state = status_state(lane);
        total->trouble = lane->trouble;
    }
    outbox->lanes_owned += lane->state == STATE_RELAYING;
    /* Each lane counts the whole table. */
    total->left = total->left < 0 || lane->left < 0 ? -1 : MAX(total->left, lane->left);
    status_add(total, lane);
}

static const struct outbox_overview *first_unready(const struct outbox_overview *boxes, size_t count)
{
    array_foreach(box, boxes, count)
        if (box->stuck || state_is_trouble(box->status.state) || box->status.state == STATE_STARTING)
            return box;
    return NULL;
}

static const struct outbox_overview *overview_first_unready(const struct overview *overview)
{
    return first_unready(overview->outboxes, overview->outbox_count)
               ?: first_unready(overview->inboxes, overview->inbox_count);
}

bool overview_is_ready(const struct overview *overview)
{
    return !overview->stopping && !overview_first_unready(overview);
}

static void write_states(FILE *out, const struct overview *overview)
{
    const char *separator = "";
    array_foreach(state, worst_first, LENGTH(worst_first)) {
        size_t count = 0;
        array_foreach(outbox, overview->outboxes, overview->outbox_count)
            count += outbox->status.state == *state;
        array_foreach(inbox, overview->inboxes, overview->inbox_count)
            count += inbox->status.state == *state;
        if (count > 0) {
            fprintf(out, "%s%zu %s", separator, count, state_name(*state));
            separator = ", ";
        }
    }
}

char *overview_line(const struct overview *overview)
{
    struct status total = { 0 };
    array_foreach(outbox, overview->outboxes, overview->outbox_count)
        status_add(&total, &outbox->status);
    uint64_t sent = total.published;
    array_foreach(inbox, overview->inboxes, overview->inbox_count)
        status_add(&total, &inbox->status);

    struct writer writer;
    FILE *out = writer_open(&writer);
    fputs(overview->stopping ? "stopping; " : "", out);
    write_states(out, overview);
    fprintf(out, "; %" PRIu64 " sent", sent);
    if (overview->inbox_count > 0)
        fprintf(out, ", %" PRIu64 " handled", total.published - sent);
    fprintf(out, ", %" PRIu64 " dead-lettered, %zu held", total.dead_letters, total.held);
    const struct outbox_overview *unready = overview_first_unready(overview);
    if (unready && unready->stuck)
        fprintf(out, "; %s: a worker is stuck", unready->name);
    else if (unready && state_is_trouble(unready->status.state))
        fprintf(out, "; %s: %s", unready->name, unready->status.trouble.message);
    if (overview->reload_error)
        fprintf(out, "; reload refused: %s", overview->reload_error);
    scoped(char) line = writer_close(&writer);
    return text_printable(slice_of(line));
}
