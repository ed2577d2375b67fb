#include <signal.h>

#include "base/text.h"
#include "base/topic.h"
#include "cli/commands.h"
#include "cli/dlq_rows.h"
#include "cli/dlq_show.h"
#include "deadletter/archive.h"
#include "deadletter/resolver.h"
#include "inbox/calls.h"

enum action {
    ACTION_LIST,
    ACTION_SHOW,
    ACTION_REPLAY,
    ACTION_DISCARD,
};

static const char *const action_names[] = { "list", "show", "replay", "discard" };

struct dlq {
    enum action action;
    bool json;
    bool only_open;
    struct timestamp since; /* empty for any time */
    const char *to;
    bool now;
    char **ids;  /* none means every letter */
    bool *found; /* beside them */
    size_t id_count;

    size_t done;
    size_t failed;
    struct grid *grid;

    /* For the mailbox in hand. */
    const struct mailbox *mailbox;
    struct resolver *resolver;
    struct resolver *discarder; /* of the commands that sagas have withdrawn */
    const struct outbox_config *outbox;
    struct row_computer *computer;    /* of an outbox */
    const struct inbox_config *inbox; /* of an inbox whose handler takes the replays */
    struct handler *handler;
};

static bool is_wanted(struct dlq *dlq, const struct dead_letter *letter, enum letter_state state)
{
    if (!letter_is_of_wanted_tenant(dlq->outbox, letter))
        return false;
    bool named = false;
    for (size_t i = 0; i < dlq->id_count; i++)
        if (strcmp(dlq->ids[i], letter->id) == 0)
            named = dlq->found[i] = true;
    return (named || dlq->id_count == 0) && (state == LETTER_OPEN || !dlq->only_open) &&
           strcmp(letter->failed_at.data ?: "", dlq->since.text) >= 0;
}

static enum letter_state verdict_of(const struct dlq *dlq)
{
    return dlq->action == ACTION_REPLAY ? LETTER_REPLAYED : LETTER_DISCARDED;
}

static void report(void *context, const struct dead_letter *letter, const char *failure)
{
    struct dlq *dlq = context;
    *(failure ? &dlq->failed : &dlq->done) += 1;
    if (dlq->json)
        print_json(json_pack("{ss so sb so}", "id", letter->id, "outbox",
                             json_of_bytes(slice_of(dlq->mailbox->owner)), letter_state_name(verdict_of(dlq)),
                             !failure, "error", json_of_bytes(slice_of(failure))));
    else if (failure)
        print_note("outboxd: letter %s: %s", letter->id, failure);
}

static void report_withdrawn(void *context, const struct dead_letter *letter, const char *failure)
{
    static const char reason[] = "its saga's step was resolved as refused, so it is discarded";
    struct dlq *dlq = context;
    if (failure || dlq->id_count > 0)
        report(dlq, letter, failure ?: reason);
    else
        print_note("outboxd: letter %s: %s", letter->id, reason);
}

static void show(struct dlq *dlq, const struct filed_letter *filed)
{
    if (dlq->json) {
        print_json(letter_json(filed, dlq->action == ACTION_SHOW));
    } else if (dlq->action == ACTION_LIST) {
        letters_grid_add(dlq->grid, filed);
    } else {
        if (dlq->done > 0)
            putchar('\n');
        letter_print(filed);
    }
    dlq->done++;
}

/* Through its topic, every other consumer would get it again too. The claim makes a second replay harmless.
 */
static bool give_to_handler(struct dlq *dlq, const struct dead_letter *letter, struct error *err)
{
    if (dlq->handler && pg_may_have_been_dropped(dlq->handler->pg))
        handler_free(take(dlq->handler));
    if (!dlq->handler && !(dlq->handler = handler_open(dlq->inbox, NULL, err)))
        return false;
    dlq->handler->is_replaying = true;
    size_t handled;
    struct message message = { letter->record, letter->offset };
    return dlq->inbox->url.text ? calls_replay(dlq->handler, &message, err)
                                : handler_call(dlq->handler, &message, 1, NULL, &handled, err);
}

/* A request to stop waits while a batch is in Kafka and its verdicts are not, or the next run would repeat
 * it. */
static void defer_stop_signals(bool defer)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGHUP);
    sigaddset(&signals, SIGPIPE);
    pthread_sigmask(defer ? SIG_BLOCK : SIG_UNBLOCK, &signals, NULL);
}

/* Takes the letter, or without one sends what is left. */
static bool submit(struct resolver *resolver, struct dead_letter *letter, struct error *err)
{
    defer_stop_signals(true);
    bool ok = letter ? resolver_add(resolver, letter, err) : resolver_flush(resolver, err);
    defer_stop_signals(false);
    return ok;
}

/* Takes the letter. */
static bool resolve(struct dlq *dlq, struct dead_letter *taken, struct error *err)
{
    scoped_struct(dead_letter) letter = taken;
    if (dlq->action == ACTION_REPLAY && letter->is_whole_row && dlq->computer &&
        !row_computer_restore(dlq->computer, letter, err)) {
        if (err->kind != FAULT_ROW)
            return error_wrap(err, "computing letter %s anew", letter->id);
        report(dlq, letter, err->message);
        return true;
    }
    bool is_withdrawn = false;
    if (dlq->action == ACTION_REPLAY && dlq->computer &&
        !row_computer_is_withdrawn(dlq->computer, &letter->record, &is_withdrawn, err))
        return error_wrap(err, "asking whether the saga of letter %s still wants it", letter->id);
    if (is_withdrawn)
        return submit(dlq->discarder, take(letter), err);
    if (dlq->to)
        letter->record.topic = slice_of(dlq->to);
    /* An inbox's letter has the partition that it was read from, which another topic may lack. */
    if (dlq->to && letter->offset >= 0)
        letter->record.partition = ANY_PARTITION;
    if (dlq->now)
        letter->record.timestamp = 0;
    if (dlq->action == ACTION_REPLAY && dlq->computer && !row_computer_encode(dlq->computer, letter, err)) {
        report(dlq, letter, err->message);
        return true;
    }
    if (dlq->inbox && !give_to_handler(dlq, letter, err)) {
        if (!dlq->handler || dlq->handler->pg->broken)
            return error_wrap(err, "replaying letter %s", letter->id);
        report(dlq, letter, err->message);
        return true;
    }
    return submit(dlq->resolver, take(letter), err);
}

static bool has_found_all(const struct dlq *dlq)
{
    array_foreach(found, dlq->found, dlq->id_count)
        if (!*found)
            return false;
    return dlq->id_count > 0;
}

static bool go_through(struct dlq *dlq, struct error *err)
{
    scoped_struct(archive) archive = archive_open(dlq->mailbox, progress_show, err);
    if (!archive)
        return false;
    while (!has_found_all(dlq) && !ferror(stdout)) {
        scoped_struct(dead_letter) letter = NULL;
        enum letter_state state;
        if (!archive_next(archive, &letter, &state, err))
            return false;
        if (!letter)
            break;
        if (!is_wanted(dlq, letter, state))
            continue;
        if (dlq->action == ACTION_LIST || dlq->action == ACTION_SHOW)
            show(dlq, &(struct filed_letter){ dlq->mailbox->owner, state, letter });
        else if (!resolve(dlq, take(letter), err))
            return false;
    }
    if (dlq->id_count == 0 && archive_foreign(archive) > 0)
        print_note("%s: passed over what is not its letters in topic \"%s\": %zu records",
                   dlq->mailbox->owner, dlq->mailbox->topic, archive_foreign(archive));
    return submit(dlq->resolver, NULL, err) && submit(dlq->discarder, NULL, err);
}

/* Gives the exit status, having said why if it fails. */
static int serve(struct dlq *dlq, const struct mailbox *mailbox)
{
    scoped_struct(resolver) resolver =
        resolver_new((struct resolver_options){ mailbox, verdict_of(dlq), report, dlq, dlq->inbox != NULL });
    scoped_struct(resolver) discarder =
        resolver_new((struct resolver_options){ mailbox, LETTER_DISCARDED, report_withdrawn, dlq, false });
    dlq->discarder = discarder;
    dlq->mailbox = mailbox;
    dlq->resolver = resolver;
    struct error err;
    bool served = has_found_all(dlq) || go_through(dlq, &err) || error_wrap(&err, "%s", mailbox->owner);
    dlq->mailbox = NULL;
    dlq->resolver = dlq->discarder = NULL;
    progress_clear();
    return served ? EXIT_SUCCESS : command_fail(&err);
}

static int serve_outbox(struct dlq *dlq, const struct outbox_config *outbox)
{
    dlq->outbox = outbox;
    dlq->computer = row_computer_new(outbox, dlq->to);
    int status = serve(dlq, &(struct mailbox){ &outbox->kafka, outbox->name, outbox->dead_letter.topic });
    row_computer_free(take(dlq->computer));
    dlq->outbox = NULL;
    return status;
}

static int serve_inbox(struct dlq *dlq, const struct inbox_config *inbox)
{
    dlq->inbox = dlq->action == ACTION_REPLAY && !dlq->to ? inbox : NULL;
    int status = serve(dlq, &(struct mailbox){ &inbox->kafka, inbox->name, inbox->dead_letter.topic });
    handler_free(take(dlq->handler));
    dlq->inbox = NULL;
    return status;
}

static int conclude(const struct dlq *dlq, bool has_read_all)
{
    bool fine = has_read_all && dlq->failed == 0;
    for (size_t i = 0; has_read_all && i < dlq->id_count; i++) {
        if (!dlq->found[i])
            print_note("outboxd: there is no letter %s", dlq->ids[i]);
        fine &= dlq->found[i];
    }
    if (dlq->action == ACTION_LIST && has_read_all && dlq->done == 0)
        print_note("no %sdead letters%s", dlq->only_open ? "open " : "",
                   *dlq->since.text ? " in that time" : "");
    if (dlq->action >= ACTION_REPLAY && !dlq->json)
        printf("%zu %s, %zu failed\n", dlq->done, letter_state_name(verdict_of(dlq)), dlq->failed);
    return fine ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int check_request(const struct invocation *invocation, const struct dlq *dlq)
{
    bool all = command_flag(invocation, "all");
    bool lists = dlq->action == ACTION_LIST;
    const char *of_replay = all ? "all" : dlq->to ? "to" : dlq->now ? "now" : NULL;
    if (of_replay && dlq->action != ACTION_REPLAY)
        return command_misuse(invocation, "--%s goes with replay", of_replay);
    if (command_flag(invocation, "open") && !lists)
        return command_misuse(invocation, "--open goes with list");
    if (command_flag(invocation, "since") && !lists && !all)
        return command_misuse(invocation, "--since goes with list, or with replay --all");
    if ((lists || all) && dlq->id_count > 0)
        return command_misuse(invocation, "%s takes no ID", lists ? "list" : "replay --all");
    if (!lists && !all && dlq->id_count == 0)
        return command_misuse(invocation, "%s needs a letter's ID%s", action_names[dlq->action],
                              dlq->action == ACTION_REPLAY ? ", or --all" : "");
    if (dlq->to && !topic_name_is_legal(slice_of(dlq->to)))
        return command_misuse(invocation, "--to takes a topic's name: " TOPIC_NAME_RULE);
    array_foreach(id, dlq->ids, dlq->id_count)
        if (!letter_id_is_legal(slice_of(*id)))
            return command_misuse(invocation, "\"%s\" is no letter's ID, which is %d of 0-9 and a-f", *id,
                                  LETTER_ID_LENGTH);
    return EXIT_SUCCESS;
}

static int read_request(const struct invocation *invocation, struct dlq *dlq)
{
    usec_t age = NEVER;
    if (!command_action(invocation, action_names, LENGTH(action_names), &dlq->action) ||
        !command_duration(invocation, "since", &age))
        return EXIT_USAGE;
    if (age < clock_wall())
        dlq->since = clock_format(clock_wall() - age);
    dlq->json = command_flag(invocation, "json");
    dlq->only_open = command_flag(invocation, "all") || command_flag(invocation, "open");
    dlq->to = command_flag(invocation, "to");
    dlq->now = command_flag(invocation, "now");
    dlq->ids = invocation->operands + 1;
    dlq->id_count = invocation->operand_count - 1;
    return check_request(invocation, dlq);
}

static int run(const struct invocation *invocation)
{
    struct dlq dlq = { 0 };
    int status = read_request(invocation, &dlq);
    scoped_struct(config) config = status ? NULL : command_config(invocation, &status);
    if (!config)
        return status;

    dlq.found = arena_array(config->arena, bool, dlq.id_count);
    dlq.grid = letters_grid_new();
    array_foreach(outbox, config->outboxes, config->outbox_count)
        status = serve_outbox(&dlq, outbox) ?: status;
    array_foreach(inbox, config->inboxes, config->inbox_count)
        status = serve_inbox(&dlq, inbox) ?: status;
    grid_free(dlq.grid);
    return conclude(&dlq, status == EXIT_SUCCESS);
}

const struct command dlq_command = {
    .name = "dlq",
    .operands = "list | show ID... | replay (ID... | --all) | discard ID...",
    .summary = "Inspect dead letters, send them again, or give them up",
    .flags = {
        { "since", 0, "DURATION", "With list or --all, only letters no older than this" },
        { "open", 0, NULL, "List only letters that are neither replayed nor discarded" },
        { "all", 0, NULL, "Replay every letter that is neither replayed nor discarded" },
        { "to", 0, "TOPIC", "Replay to this topic instead of the letter's own" },
        { "now", 0, NULL, "Replay with the time of sending instead of the letter's timestamp" },
        { "json", 0, NULL, "Print a JSON object a letter" },
    },
    .run = run,
};
