#include "base/text.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "config/sources.h"
#include "relay/position.h"
#include "relay/relay.h"

enum action {
    ACTION_SHOW,
    ACTION_SET,
};

static bool has_cursor(const struct outbox_config *outbox)
{
    return source_kind_of(outbox)->describe_position != NULL;
}

static json_t *describe(const struct outbox_config *outbox, struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    struct stored_position stored;
    if (!position_look_up(outbox, arena, &stored, err))
        return NULL;
    scoped(json_t) description = json_pack("{so ss sb sn}", "outbox", json_printable(outbox->name), "topic",
                                           outbox->marker_topic, "lost", stored.is_lost, "next_id");
    return !stored.value.data || source_kind_of(outbox)->describe_position(stored.value, description, err)
               ? take(description)
               : NULL;
}

static void print_number(const json_t *description, const char *member, const char *title)
{
    scoped(char) number = text_format("%lld", json_integer_value(json_object_get(description, member)));
    print_field(title, slice_of(number));
}

static void print_description(const json_t *description)
{
    print_field("outbox", slice_of(json_string_value(json_object_get(description, "outbox"))));
    print_field("topic", slice_of(json_string_value(json_object_get(description, "topic"))));
    if (json_is_null(json_object_get(description, "next_id"))) {
        bool is_lost = json_is_true(json_object_get(description, "lost"));
        print_field("next id", slice_of(is_lost ? "the position has been lost" : "no position is stored"));
        return;
    }
    print_field("table", slice_of(json_string_value(json_object_get(description, "table"))));
    print_number(description, "next_id", "next id");
    print_number(description, "read_to", "read to");
    print_number(description, "unsent", "unsent");
    print_number(description, "gaps", "gaps");
}

static bool act(const struct invocation *invocation, const struct outbox_config *outbox, const char *start,
                struct error *err)
{
    json_t *description = !start || relay_set_position(outbox, start, err) ? describe(outbox, err) : NULL;
    if (!description)
        return error_wrap(err, "%s", outbox->name);
    if (!command_flag(invocation, "json"))
        print_description(description);
    else
        print_json(json_incref(description));
    json_decref(description);
    return true;
}

static int run(const struct invocation *invocation)
{
    static const char *const actions[] = { "show", "set" };
    unsigned action;
    if (!command_action(invocation, actions, LENGTH(actions), &action))
        return EXIT_USAGE;
    if (invocation->operand_count != (action == ACTION_SET ? 2U : 1U))
        return command_misuse(invocation, action == ACTION_SET ? "set takes one of: beginning, end, or an id"
                                                               : "show takes no operand");
    const char *start = action == ACTION_SET ? invocation->operands[1] : NULL;
    int status = EXIT_SUCCESS;
    scoped_struct(config) config = command_config(invocation, &status);
    if (!config)
        return status;

    size_t count = 0;
    array_foreach(outbox, config->outboxes, config->outbox_count) {
        count += has_cursor(outbox);
        if (start && has_cursor(outbox) && !source_kind_of(outbox)->is_start(start))
            return command_misuse(invocation, "set takes beginning, end, or an id, not \"%s\"", start);
    }
    if (count == 0)
        return command_misuse(invocation, "no outbox has \"source: cursor\"");
    if (start && count > 1)
        return command_misuse(invocation, "%zu outboxes have a cursor: name one with --outbox", count);

    array_foreach(outbox, config->outboxes, config->outbox_count) {
        struct error err;
        if (!has_cursor(outbox))
            continue;
        if (!act(invocation, outbox, start, &err))
            status = command_fail(&err);
        if (--count > 0 && !command_flag(invocation, "json"))
            putchar('\n');
    }
    return status;
}

const struct command cursor_command = {
    .name = "cursor",
    .operands = "show | set beginning|end|ID",
    .summary = "Show a cursor's position, or name the next row that it is to send",
    .flags = { { "json", 0, NULL, "Print a JSON object a line" } },
    .run = run,
};
