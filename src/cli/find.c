#include "base/topic.h"
#include "cli/commands.h"
#include "cli/daemon.h"
#include "cli/find_holds.h"
#include "cli/find_kafka.h"
#include "cli/output.h"

#define DEFAULT_TIMEOUT (60 * SECOND)

enum {
    DEFAULT_DEPTH = 100000,
    LARGEST_DEPTH = 1000000000,
};

struct find {
    const char *id;
    bool json;
    bool in_kafka;
    const char *topic;
    size_t depth;
    usec_t timeout;

    struct findings *findings;
    bool has_failed; /* something could not be asked */
    bool lacks_letters;
    bool has_read_whole_topics;
};

struct fate {
    const char *state;
    const char *reason;
};

static void fail(struct find *find, const char *owner, struct error *err)
{
    error_wrap(err, "%s", owner);
    progress_clear();
    command_fail(err);
    find->has_failed = true;
}

static void search_letters(struct find *find, struct mailbox mailbox, const struct outbox_config *outbox)
{
    struct error err;
    if (find_letters(find->findings, &mailbox, outbox, find->id, &err))
        return;
    find->lacks_letters = true;
    fail(find, mailbox.owner, &err);
}

/* A row that was deleted may still be in Kafka. */
static void add_rowless(struct find *find, const struct outbox_config *outbox)
{
    const char *fixed = outbox->topic.text
                            ?: outbox->topic_from.constant ? outbox->topic_from.setting.text
                                                           : NULL;
    const char *topic =
        fixed ? arena_format(find->findings->arena, "%s%s", outbox->topic_prefix, fixed) : NULL;
    struct record record = { .topic = slice_of(find->topic ?: topic),
                             .headers = &(struct header){ slice_of("id"), slice_of(find->id) },
                             .header_count = 1 };
    if (topic_name_is_legal(record.topic))
        findings_add(find->findings, outbox->name, outbox, &record)->standing = STANDING_UNSELECTED;
    else
        print_note("%s: only a row could name the topic to search; --topic does too", outbox->name);
}

static void search_outbox(struct find *find, const struct outbox_config *outbox)
{
    struct findings *findings = find->findings;
    size_t first = findings->count;
    struct error err;
    if (!findings_add_rows(findings, outbox, find->id, find->timeout, &err))
        fail(find, outbox->name, &err);
    search_letters(find, (struct mailbox){ &outbox->kafka, outbox->name, outbox->dead_letter.topic }, outbox);
    if (!find->in_kafka)
        return;
    if (findings->count == first)
        add_rowless(find, outbox);
    for (struct finding *finding = findings->items + first; first < findings->count; first++, finding++) {
        bool is_whole = true;
        finding->topic = find->topic ? slice_of(find->topic) : finding->topic;
        if (finding->event_id.data && topic_name_is_legal(finding->topic) &&
            !find_records(finding, (int64_t)find->depth, &is_whole, &err))
            fail(find, outbox->name, &err);
        find->has_read_whole_topics &= is_whole;
    }
}

/* Where the log is read, only Kafka or the daemon can tell. */
static struct fate judge_unconfirmed(const struct find *find, const struct finding *finding,
                                     const json_t *daemon)
{
    const char *hold = hold_on(find->findings->arena, finding, daemon);
    if (hold)
        return (struct fate){ "pending", hold };
    if (finding->records && find->has_read_whole_topics)
        return (struct fate){ "pending", why_pending(find->findings->arena, finding, daemon) };
    return (struct fate){ "unknown", "the replication slot is behind, so it may or may not have been "
                                     "sent; --kafka looks in the topic" };
}

static struct fate judge(const struct find *find, const struct finding *finding, const json_t *daemon)
{
    enum standing standing = finding->standing;
    if (standing == STANDING_PENDING)
        return (struct fate){ "pending", why_pending(find->findings->arena, finding, daemon) };
    if (standing == STANDING_NOT_DUE)
        return (struct fate){ "pending", "it is not marked, and `pending` does not select it yet" };
    if (standing == STANDING_DEAD || (finding->letter && standing != STANDING_SENT))
        return (struct fate){ "dead_letter", json_string_value(json_object_get(finding->letter, "error"))
                                                 ?: "`dead` has marked it, and its letter was not found" };
    if (standing == STANDING_SENT || json_array_size(finding->records) > 0)
        return (struct fate){ .state = "sent" };
    if (standing == STANDING_SETTLED)
        return find->lacks_letters ? (struct fate){ "unknown", "it was sent or dead-lettered" }
                                   : (struct fate){ .state = "sent" };
    if (standing == STANDING_UNCONFIRMED)
        return judge_unconfirmed(find, finding, daemon);
    return (struct fate){ "unknown", "`pending` does not select it, and nothing shows that it was sent" };
}

static void print_place(const json_t *record)
{
    scoped(char) place =
        text_format("partition %lld, offset %lld", json_integer_value(json_object_get(record, "partition")),
                    json_integer_value(json_object_get(record, "offset")));
    print_field("in Kafka", slice_of(place));
}

static void print_finding(const struct find *find, const struct finding *finding, struct fate fate)
{
    const struct {
        const char *name;
        struct slice value;
    } fields[] = {
        { "outbox", slice_of(finding->outbox ? finding->owner : NULL) },
        { "inbox", slice_of(finding->outbox ? NULL : finding->owner) },
        { "tenant", slice_of(finding->tenant.label) },
        { "row", finding->row },
        { "event_id", finding->event_id },
        { "topic", finding->topic },
        { "key", finding->key },
        { "state", slice_of(fate.state) },
        { "reason", slice_of(fate.reason) },
    };
    scoped(json_t) object = json_object();
    array_foreach(field, fields, LENGTH(fields))
        if (find->json)
            json_object_set_new(object, field->name, json_of_bytes(field->value));
        else if (field->value.data)
            print_field(field->name, field->value);
    json_object_set(object, "letter", finding->letter ?: json_null());
    json_object_set(object, "records", finding->records ?: json_null());
    if (find->json) {
        print_json(take(object));
        return;
    }
    if (finding->letter)
        print_field("letter",
                    slice_of(arena_format(find->findings->arena, "%s (%s)",
                                          json_string_value(json_object_get(finding->letter, "id")),
                                          json_string_value(json_object_get(finding->letter, "state")))));
    size_t i;
    const json_t *record;
    json_array_foreach(finding->records, i, record)
        print_place(record);
    if (finding->records && json_array_size(finding->records) == 0)
        print_field("in Kafka", slice_of(find->has_read_whole_topics ? "not in the topic"
                                                                     : "not in the part that was read"));
}

/* Another outbox of the same table sees the row too, and has no part in it. */
static bool is_vague(const struct finding *finding)
{
    return (finding->standing == STANDING_UNSELECTED || finding->standing == STANDING_NOT_DUE) &&
           !finding->letter && json_array_size(finding->records) == 0;
}

static bool is_worth_showing(const struct findings *findings, const struct finding *finding)
{
    if (!finding->outbox || !is_vague(finding))
        return true;
    array_foreach(other, findings->items, findings->count)
        if (!is_vague(other) && other->outbox && other->outbox != finding->outbox &&
            strcmp(other->outbox->table.text, finding->outbox->table.text) == 0 &&
            config_same_properties(&other->outbox->postgres, &finding->outbox->postgres))
            return false;
    return finding->condition != NULL;
}

static const char *why_nothing(const struct find *find)
{
    if (find->has_failed)
        return "not everything could be asked";
    if (!find->in_kafka)
        return "no row and no dead letter has that id; if its row was deleted, --kafka looks in the topic";
    return arena_format(find->findings->arena, "no row, no dead letter and %s has that id",
                        find->has_read_whole_topics
                            ? "no record that was read"
                            : arena_format(find->findings->arena,
                                           "none of the last %zu records of each partition", find->depth));
}

static int report(struct find *find, const struct config *config)
{
    scoped(json_t) status = daemon_status(config, &(struct error){ 0 });
    size_t shown = 0;
    bool is_known = false;
    array_foreach(finding, find->findings->items, find->findings->count) {
        if (!is_worth_showing(find->findings, finding))
            continue;
        struct fate fate = judge(find, finding, daemon_entry(status, "outboxes", finding->owner));
        is_known |= strcmp(fate.state, "unknown") != 0;
        if (shown++ > 0 && !find->json)
            putchar('\n');
        print_finding(find, finding, fate);
    }
    if (shown == 0)
        print_finding(find, &(struct finding){ 0 }, (struct fate){ "unknown", why_nothing(find) });
    return is_known && !find->has_failed ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int read_request(const struct invocation *invocation, struct find *find)
{
    if (invocation->operand_count != 1 || !*invocation->operands[0])
        return command_misuse(invocation, "find needs one row id or event id");
    *find = (struct find){ invocation->operands[0],
                           command_flag(invocation, "json"),
                           command_flag(invocation, "kafka"),
                           command_flag(invocation, "topic"),
                           DEFAULT_DEPTH,
                           DEFAULT_TIMEOUT,
                           .has_read_whole_topics = true };
    if (!find->in_kafka && (find->topic || command_flag(invocation, "last")))
        return command_misuse(invocation, "--%s goes with --kafka", find->topic ? "topic" : "last");
    if (find->topic && !topic_name_is_legal(slice_of(find->topic)))
        return command_misuse(invocation, "--topic takes a topic's name: " TOPIC_NAME_RULE);
    return command_count(invocation, "last", LARGEST_DEPTH, &find->depth) &&
                   command_duration(invocation, "timeout", &find->timeout)
               ? EXIT_SUCCESS
               : EXIT_USAGE;
}

static int run(const struct invocation *invocation)
{
    struct find find = { 0 };
    int status = read_request(invocation, &find);
    scoped_struct(config) config = status ? NULL : command_config(invocation, &status);
    if (!config)
        return status;
    scoped_struct(findings) findings = findings_new();
    find.findings = findings;
    array_foreach(outbox, config->outboxes, config->outbox_count)
        search_outbox(&find, outbox);
    array_foreach(inbox, config->inboxes, config->inbox_count)
        search_letters(&find, (struct mailbox){ &inbox->kafka, inbox->name, inbox->dead_letter.topic }, NULL);
    return report(&find, config);
}

const struct command find_command = {
    .name = "find",
    .operands = "ID",
    .summary = "Say what has become of the event with that row id or event id",
    .flags = {
        { "kafka", 0, NULL, "Look for its partition and offset too" },
        { "last", 0, "N", "With --kafka, read this many of each partition (default 100000)" },
        { "topic", 0, "TOPIC", "With --kafka, search this topic instead of the event's own" },
        { "timeout", 0, "DURATION", "Search a table for this long (default 60s)" },
        { "json", 0, NULL, "Print a JSON object a line" },
    },
    .run = run,
};
