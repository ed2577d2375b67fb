#include "cli/commands.h"
#include "cli/output.h"
#include "relay/position.h"
#include "source/discovery.h"
#include "source/encoder.h"
#include "source/kind.h"

enum {
    DEFAULT_COUNT = 10,
    LARGEST_COUNT = 1000000,
};

struct printer {
    struct peek peek;
    bool json;
    bool needs_gap;
};

/* Leaves the payload as a consumer would read it, with the defaults that its schema adds. NULL without one.
 */
static const struct registered_schema *encode_and_decode(const struct outbox_config *outbox,
                                                         struct arena *arena, struct event *event)
{
    if (!outbox->registry)
        return NULL;
    scoped_struct(encoder) encoder = encoder_new(outbox);
    const struct registered_schema *schema = encoder_encode_one(encoder, arena, event);
    struct slice *payload = &event->record.payload;
    struct error err;
    if (event->unencoded.data &&
        !frame_read_body(schema, arena,
                         (struct slice){ payload->data + FRAME_BYTES, payload->size - FRAME_BYTES }, payload,
                         &err))
        *payload = event->unencoded;
    return schema;
}

static void show(struct peek *peek, const struct event *peeked)
{
    struct printer *printer = (struct printer *)peek;
    scoped_struct(arena) arena = arena_new();
    struct event *event = memcpy(arena_array(arena, struct event, 1), peeked, sizeof *peeked);
    const struct registered_schema *schema = encode_and_decode(peek->outbox, arena, event);
    peek->shown++;
    if (printer->json) {
        json_t *object = json_pack("{so so}", "outbox", json_of_bytes(slice_of(peek->outbox->name)), "row",
                                   json_of_bytes(event->label));
        json_object_set_new(object, "tenant", json_of_bytes(slice_of(peek->outbox->tenant.label)));
        if (schema) {
            json_object_set_new(object, "subject", json_of_bytes(subject_of_event(arena, event)));
            json_object_set_new(object, "schema_id", json_integer(schema->id));
        }
        json_add_record(object, &event->record);
        json_object_set_new(object, "error", json_of_bytes(slice_of(event_full_reason(event))));
        print_json(object);
        return;
    }
    if (printer->needs_gap)
        putchar('\n');
    printer->needs_gap = true;
    print_field("outbox", slice_of(peek->outbox->name));
    if (peek->outbox->tenant.label)
        print_field("tenant", slice_of(peek->outbox->tenant.label));
    if (event->label.data)
        print_field("row", event->label);
    if (schema) {
        print_field("subject", subject_of_event(arena, event));
        print_field("schema id", slice_of(arena_format(arena, "%d", schema->id)));
    }
    if (event->reason)
        print_field("error", slice_of(event_full_reason(event)));
    if (event->uncomputable) {
        print_field("topic", event->record.topic);
        print_field("key", event->record.key);
    } else {
        print_record(&event->record);
    }
}

/* It goes on past a tenant that fails, and then fails too. */
static bool peek_at_tenants(struct peek *peek, struct error *err)
{
    const struct outbox_config *outbox = peek->outbox;
    scoped_struct(tenant_tour) tour = tenant_tour_new(outbox, "peek", err);
    size_t failed = 0;
    for (size_t i = 0; tour && i < tour->tenants.count && peek->shown < peek->wanted; i++) {
        if (!(peek->outbox = tenant_tour_visit(tour, i, err)))
            return false;
        if (tenant_may_have_rows(peek->outbox) && !source_kind_of(outbox)->peek(peek, err) && failed++ == 0)
            print_note("%s/%s: %s", outbox->name, peek->outbox->tenant.label, err->message);
    }
    if (tour && peek->shown + failed == 0)
        print_note("%s: nothing is pending", outbox->name);
    return tour && (failed == 0 || error_set(err, FAULT_OUTBOX, "%zu of its tenants cannot be read", failed));
}

static int run(const struct invocation *invocation)
{
    struct printer printer = { .json = command_flag(invocation, "json") };
    size_t wanted = DEFAULT_COUNT;
    if (!command_count(invocation, "count", LARGEST_COUNT, &wanted))
        return EXIT_USAGE;
    int status = EXIT_SUCCESS;
    scoped_struct(config) config = command_config(invocation, &status);
    if (!config)
        return status;

    if (config->outbox_count == 0)
        print_note("there is no outbox to look at; \"outboxd status\" gives an inbox's lag");
    array_foreach(outbox, config->outboxes, config->outbox_count) {
        struct error err;
        printer.peek = (struct peek){ outbox, wanted, .show = show, .note = print_note };
        scoped_struct(arena) arena = arena_new();
        if (!position_look_up(outbox, arena, &printer.peek.position, &err) ||
            !(outbox_has_tenants(outbox) ? peek_at_tenants : source_kind_of(outbox)->peek)(&printer.peek,
                                                                                           &err)) {
            error_wrap(&err, "%s", outbox->name);
            status = command_fail(&err);
        }
    }
    return status;
}

const struct command peek_command = {
    .name = "peek",
    .summary = "Show the records that would go out next",
    .flags = {
        { "count", 'n', "N", "Show this many of each outbox (default 10)" },
        { "json", 0, NULL, "Print a JSON object a line" },
    },
    .run = run,
};
