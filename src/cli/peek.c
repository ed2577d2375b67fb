#include <sys/param.h>

#include "cli/commands.h"
#include "cli/database.h"
#include "cli/output.h"
#include "poll/poll.h"
#include "source/refs.h"

enum {
    DEFAULT_COUNT = 10,
    LARGEST_COUNT = 1000000,
};

struct peek {
    const struct outbox_config *outbox;
    bool json;
    size_t wanted;
    size_t shown;
    bool needs_gap;
};

static void show(struct peek *peek, const struct event *event)
{
    peek->shown++;
    if (peek->json) {
        json_t *object = json_pack("{so so}", "outbox", json_of_bytes(slice_of(peek->outbox->name)), "row",
                                   json_of_bytes(event->label));
        json_add_record(object, &event->record);
        json_object_set_new(object, "error", json_of_bytes(slice_of(event_full_reason(event))));
        print_json(object);
        return;
    }
    if (peek->needs_gap)
        putchar('\n');
    peek->needs_gap = true;
    print_field("outbox", slice_of(peek->outbox->name));
    if (event->label.data)
        print_field("row", event->label);
    if (event->reason)
        print_field("error", slice_of(event_full_reason(event)));
    if (event->uncomputable) {
        print_field("topic", event->record.topic);
        print_field("key", event->record.key);
    } else {
        print_record(&event->record);
    }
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
            show(peek, &batch->events[i]);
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
        print_note("%s: nothing is pending", outbox.name);
    return true;
}

static PGresult *find_newest(struct pg *pg, struct arena *arena, const struct mapping *mapping, size_t count,
                             struct error *err)
{
    bool by_id = mapping->id.count == 1 && type_is_integer(mapping->id.items[0]->type);
    const char *order =
        by_id ? arena_format(arena, "%s DESC", mapping->id.items[0]->sql) : "age(xmin), ctid DESC";
    return pg_query(pg,
                    arena_format(arena, "SELECT " REF_SELECT " FROM %s ORDER BY %s LIMIT %zu",
                                 mapping->table->sql, order, count),
                    NULL, err);
}

/* Shows the oldest of the first `left` rows, a batch of them, and lowers `left`. */
static bool show_oldest(struct peek *peek, struct pg *pg, const struct mapping *mapping, const PGresult *rows,
                        size_t *left, struct error *err)
{
    scoped_struct(batch) batch = batch_new();
    batch_reserve(batch, MIN(*left, peek->outbox->batch_size));
    for (size_t i = 0; i < batch->count; i++)
        batch->events[i].ref = ref_read(rows, (int)(*left - 1 - i));
    struct computation computation =
        computation_start(pg, mapping, refs_supply(mapping, batch->arena), batch, 0);
    pg_begin(pg);
    bool computed = compute_small(&computation, err) && compute_large(&computation, err);
    pg_rollback(pg);
    if (!computed)
        return false;
    batch_foreach(event, batch)
        show(peek, event);
    /* A batch ends before a row that has been deleted since. */
    *left -= MAX(batch->count, 1);
    return true;
}

/* Reading the log would take the slot from the relay. */
static bool peek_newest(struct peek *peek, struct error *err)
{
    const struct outbox_config *outbox = peek->outbox;
    scoped_struct(arena) arena = arena_new();
    scoped_struct(pg) pg = connect_to_outbox(outbox, "peek", err);
    if (!pg)
        return false;
    pg_begin(pg);
    const struct mapping *mapping = mapping_new(pg, arena, outbox, err);
    scoped(PGresult) rows = mapping ? find_newest(pg, arena, mapping, peek->wanted, err) : NULL;
    pg_rollback(pg);
    if (!rows)
        return false;

    size_t left = (size_t)PQntuples(rows);
    print_note("%s: with \"source: wal\" only the slot's holder can see what is next; %s", outbox->name,
               left ? "these are the table's newest rows, sent or not"
                    : "the table has no rows to show instead");
    while (left > 0)
        if (!show_oldest(peek, pg, mapping, rows, &left, err))
            return false;
    return true;
}

static int run(const struct invocation *invocation)
{
    struct peek peek = { .json = command_flag(invocation, "json"), .wanted = DEFAULT_COUNT };
    const char *count = command_flag(invocation, "count");
    if (count)
        peek.wanted = count[strspn(count, "0123456789")] ? 0 : strtoul(count, NULL, 10);
    if (peek.wanted < 1 || peek.wanted > LARGEST_COUNT)
        return command_misuse(invocation, "-n takes a number from 1 to %d, not \"%s\"", LARGEST_COUNT, count);
    int status = EXIT_SUCCESS;
    scoped_struct(config) config = command_config(invocation, &status);
    if (!config)
        return status;

    if (config->outbox_count == 0)
        print_note("there is no outbox to look at; \"outboxd status\" gives an inbox's lag");
    array_foreach(outbox, config->outboxes, config->outbox_count) {
        struct error err;
        peek.outbox = outbox;
        peek.shown = 0;
        if (!(outbox->source == SOURCE_WAL ? peek_newest : peek_pending)(&peek, &err)) {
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
