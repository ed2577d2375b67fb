#include "cli/dlq_show.h"

#include <inttypes.h>

#include "base/text.h"

static const struct heading headings[] = {
    { .title = "ID" },          { "FAILED AT", .widest = 24 }, { .title = "STATE" },
    { "OUTBOX", .widest = 32 }, { "EVENT", .widest = 36 },     { "TOPIC", .widest = 32 },
    { "KEY", .widest = 36 },    { "SIZE", .numeric = true },   { "ERROR", .widest = 100 },
};

struct grid *letters_grid_new(void)
{
    return grid_new(headings, LENGTH(headings));
}

void letters_grid_add(struct grid *grid, const struct filed_letter *filed)
{
    const struct dead_letter *letter = filed->letter;
    const struct slice cells[LENGTH(headings)] = {
        slice_of(letter->id),
        letter->failed_at,
        slice_of(letter_state_name(filed->state)),
        slice_of(letter->tenant ? arena_format(letter->arena, "%s/%s", filed->owner, letter->tenant)
                                : filed->owner),
        letter_event_id(letter).data ? letter_event_id(letter) : letter->row,
        letter->record.topic,
        letter->record.key,
        slice_of(format_bytes(letter->arena, (int64_t)letter->record.payload.size)),
        letter->error,
    };
    grid_add(grid, cells);
}

void letter_print(const struct filed_letter *filed)
{
    const struct dead_letter *letter = filed->letter;
    print_field("id", slice_of(letter->id));
    print_field("state", slice_of(letter_state_name(filed->state)));
    print_field("outbox", slice_of(filed->owner));
    if (letter->tenant)
        print_field("tenant", slice_of(letter->tenant));
    if (letter->row.data)
        print_field("row", letter->row);
    print_field("failed at", letter->failed_at);
    print_field("attempts", slice_of(arena_format(letter->arena, "%" PRId64, letter->attempts)));
    print_field("error", letter->error);
    if (letter->parts > 1)
        print_field("parts", slice_of(arena_format(letter->arena, "%zu", letter->parts)));
    if (letter->is_whole_row)
        print_field("format", slice_of("the payload is the whole row; a replay computes the record from it"));
    print_record(&letter->record);
}

json_t *letter_json(const struct filed_letter *filed, bool in_full)
{
    const struct dead_letter *letter = filed->letter;
    json_t *object = json_pack(
        "{ss ss so so sI so ss sI sI so so}", "id", letter->id, "state", letter_state_name(filed->state),
        "outbox", json_of_bytes(slice_of(filed->owner)), "failed_at", json_of_bytes(letter->failed_at),
        "attempts", (json_int_t)letter->attempts, "error", json_of_bytes(letter->error), "format",
        letter->is_whole_row ? "row" : "record", "parts", (json_int_t)letter->parts, "payload_bytes",
        (json_int_t)letter->record.payload.size, "topic", json_of_bytes(letter->record.topic), "key",
        json_of_bytes(letter->record.key));
    json_object_set_new(object, "tenant", json_of_bytes(slice_of(letter->tenant)));
    json_object_set_new(object, "row", json_of_bytes(letter->row));
    json_object_set_new(object, "event_id", json_of_bytes(letter_event_id(letter)));
    if (in_full)
        json_add_record(object, &letter->record);
    return object;
}
