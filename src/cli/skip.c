#include "cli/commands.h"
#include "cli/findings.h"
#include "config/sources.h"
#include "config/tenants.h"
#include "deadletter/letter.h"
#include "observe/log.h"
#include "relay/relay.h"
#include "service/control.h"

#define DEFAULT_TIMEOUT (30 * SECOND)
#define ASK_INTERVAL (100 * MILLISECOND)
#define LARGEST_EVENT ((size_t)512 << 20)

struct skip {
    const char *id;
    const char *config_path;
    usec_t timeout;
    struct letter_id letter;
};

static struct control_request request_for(const struct outbox_config *outbox, const char *id)
{
    struct control_request request = { .verb = CONTROL_SKIP };
    text_copy(request.outbox, sizeof request.outbox, outbox->name);
    text_copy(request.row, sizeof request.row, id);
    return request;
}

/* A relay of one row, which needs no ownership: the row's lock keeps it from the daemon. */
static struct outbox_config *narrow_to(struct arena *arena, const struct finding *finding)
{
    struct outbox_config *config =
        finding->tenant.label ? tenant_config(arena, finding->outbox, finding->tenant)
                              : memcpy(arena_alloc(arena, sizeof *config), finding->outbox, sizeof *config);
    struct outbox_configs *alone = arena_array(arena, struct outbox_configs, 1);
    *alone = (struct outbox_configs){ config, 1 };
    config->all = alone;
    config->pending.text =
        arena_format(arena, "(%s) AND (%s)", sql_fragment(arena, config->pending.text), finding->condition);
    config->ordering = ORDERING_NONE;
    config->delivery = DELIVERY_AT_LEAST_ONCE;
    config->lanes = 1;
    config->listen = NULL;
    config->insert_only = false;
    config->max_event_bytes = LARGEST_EVENT;
    return config;
}

static bool skip_in_table(struct skip *skip, const struct finding *finding, struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    uint64_t letter;
    log_configure((struct log_config){ .level = LEVEL_ERROR });
    bool is_settled = relay_skip(narrow_to(arena, finding), clock_now() + skip->timeout, &letter, err);
    skip->letter = letter_id(letter);
    if (!is_settled)
        return letter &&
               error_wrap(err, "letter %s is written, and the row is still pending", skip->letter.text);
    if (!letter)
        return error_set(err, FAULT_ROW, "the row was settled meanwhile; `outboxd find` says how");
    /* Or its key would wait for the next try. */
    control_ask(skip->config_path, request_for(finding->outbox, ""), clock_now() + SECOND,
                &(struct control_reply){ 0 }, &(struct error){ 0 });
    return true;
}

/* The row is in its owner's memory, and the table has no say. */
static bool skip_in_daemon(struct skip *skip, const struct outbox_config *outbox, const char *id,
                           struct error *err)
{
    if (outbox->paused)
        return error_set(err, FAULT_OUTBOX,
                         "only a running relay can give up this outbox's rows, and it is paused");
    for (usec_t give_up = clock_now() + skip->timeout; clock_now() < give_up;) {
        struct control_reply reply;
        if (!control_ask(skip->config_path, request_for(outbox, id), give_up + SECOND, &reply, err))
            return error_wrap(err, "only its relay can give up a row of \"source: %s\"",
                              source_names[outbox->source]);
        if (reply.is_done) {
            text_copy(skip->letter.text, sizeof skip->letter.text, reply.message);
            return true;
        }
        stop_wait(NULL, -1, 0, clock_now() + ASK_INTERVAL);
    }
    error_set(err, FAULT_ROW, "the daemon has not dead-lettered the row");
    return error_hint(
        err, "it must own the outbox, and the row must be the first unsent one of its key, and within "
             "max_event_bytes; see `outboxd status`");
}

static bool may_be_pending(const struct finding *finding)
{
    return finding->standing == STANDING_PENDING || finding->standing == STANDING_UNCONFIRMED;
}

static bool choose(const struct findings *findings, const char *id, const struct finding **chosen,
                   struct error *err)
{
    array_foreach(finding, findings->items, findings->count) {
        if (may_be_pending(finding) && *chosen) {
            error_set(err, FAULT_ROW, "more than one pending row has the id %s", id);
            bool is_one_table =
                finding->outbox == (*chosen)->outbox &&
                slice_equal(slice_of(finding->tenant.label), slice_of((*chosen)->tenant.label));
            return error_hint(err, is_one_table ? "`outboxd find` shows them; give an id that only one has"
                                                : "--outbox names the outbox or the tenant");
        }
        *chosen = may_be_pending(finding) ? finding : *chosen;
    }
    return true;
}

static bool skip_row(struct skip *skip, const struct config *config, struct error *err)
{
    scoped_struct(findings) findings = findings_new();
    array_foreach(outbox, config->outboxes, config->outbox_count)
        if (!findings_add_rows(findings, outbox, skip->id, skip->timeout, err))
            return error_wrap(err, "%s", outbox->name);
    const struct finding *chosen = NULL;
    if (!choose(findings, skip->id, &chosen, err))
        return false;
    if (chosen)
        return chosen->outbox->sent.text
                   ? skip_in_table(skip, chosen, err)
                   : skip_in_daemon(skip, chosen->outbox, chosen->row.data ?: skip->id, err);
    /* The log may have a row that the table no longer does. */
    if (findings->count == 0 && config->outbox_count == 1 &&
        source_kind_of(config->outboxes)->replication_slots)
        return skip_in_daemon(skip, config->outboxes, skip->id, err);
    error_set(err, FAULT_ROW, "no pending row has the id %s", skip->id);
    return error_hint(err, "`outboxd find` says what has become of it");
}

static int run(const struct invocation *invocation)
{
    if (invocation->operand_count != 1 || !*invocation->operands[0])
        return command_misuse(invocation, "skip needs one row id or event id");
    struct skip skip = { invocation->operands[0], command_config_path(invocation),
                         .timeout = DEFAULT_TIMEOUT };
    int status = command_duration(invocation, "timeout", &skip.timeout) ? EXIT_SUCCESS : EXIT_USAGE;
    scoped_struct(config) config = status ? NULL : command_config(invocation, &status);
    if (!config)
        return status;
    struct error err;
    if (!skip_row(&skip, config, &err))
        return command_fail(&err);
    printf("it is now dead letter %s\n", skip.letter.text);
    return EXIT_SUCCESS;
}

const struct command skip_command = {
    .name = "skip",
    .operands = "ID",
    .summary = "Dead-letter a stuck row now, so that its key goes on",
    .flags = { { "timeout", 0, "DURATION", "Give up after this long (default 30s)" } },
    .run = run,
};
