#include "deadletter/writer.h"

enum {
    LARGEST_COPY = 1 << 20,
};

struct letter_writer {
    struct arena *arena;
    struct letter letter;
    bool is_kept;
    size_t part_bytes;         /* what refusals say that a part may take; 0 before any */
    struct arena *parts_arena; /* NULL until the parts are made */
    struct records parts;
    size_t delivered;
    size_t committed;
    int32_t partition;
};

struct own_topic letters_topic(const char *name)
{
    static const struct property keep_for_ever[] = {
        { "cleanup.policy", "delete" },
        { "retention.ms", "-1" },
        { "retention.bytes", "-1" },
        { 0 },
    };
    return (struct own_topic){ name, .settings = keep_for_ever };
}

struct letter_writer *letter_writer_new(const struct letter *letter)
{
    struct arena *arena = arena_new();
    struct letter_writer *writer = arena_array(arena, struct letter_writer, 1);
    *writer = (struct letter_writer){ arena, .letter = *letter };
    writer->letter.error = arena_copy(arena, slice_of(letter->error)).data;
    struct schema_choice *schema = &writer->letter.schema;
    struct slice *names[] = { &writer->letter.row, &schema->subject, &schema->version, &schema->message };
    array_foreach(name, names, LENGTH(names))
        **name = arena_copy(arena, **name);
    return writer;
}

void letter_writer_free(struct letter_writer *writer)
{
    if (!writer)
        return;
    arena_free(writer->parts_arena);
    arena_free(writer->arena);
}

/* A value may come out differently when it is computed again, and the parts must fit together. */
void letter_writer_keep(struct letter_writer *writer, struct arena *lender)
{
    if (writer->is_kept)
        return;
    writer->is_kept = true;
    struct record *record = &writer->letter.record;
    struct slice shared = { 0 };
    if (lender && record->payload.size > LARGEST_COPY) {
        arena_share(writer->arena, lender);
        shared = record->payload;
        record->payload = (struct slice){ 0 };
    }
    *record = record_copy(writer->arena, record);
    record->payload = shared.data ? shared : record->payload;
    arena_free(take(writer->parts_arena));
}

size_t letter_writer_size(const struct letter_writer *writer)
{
    return record_size(&writer->letter.record);
}

static struct record *next_part(struct letter_writer *writer)
{
    if (!writer->parts_arena) {
        writer->parts_arena = arena_new();
        writer->parts = letter_records(writer->parts_arena, &writer->letter, writer->part_bytes);
    }
    return &writer->parts.items[writer->delivered];
}

const struct record *letter_writer_next(struct letter_writer *writer)
{
    struct record *part = next_part(writer);
    part->partition = writer->delivered > 0 ? writer->partition : ANY_PARTITION;
    return part;
}

enum letter_progress letter_writer_report(struct letter_writer *writer, const struct delivery_report *report)
{
    size_t size = record_size(next_part(writer));
    switch (report->status) {
    case REPORT_DELIVERED:
        writer->partition = report->partition;
        return ++writer->delivered == writer->parts.count ? LETTER_WRITTEN : LETTER_GOES_ON;
    case REPORT_REFUSED:
        writer->part_bytes = report->too_large ? letter_smaller_parts(writer->part_bytes, size) : 0;
        writer->delivered = writer->committed = 0;
        arena_free(take(writer->parts_arena));
        return writer->part_bytes ? LETTER_GOES_ON : LETTER_ABANDONED;
    case REPORT_NO_TOPIC:
    case REPORT_NO_PARTITION:
        /* The topic may come back as a new one, without the first parts. */
        return LETTER_ABANDONED;
    default:
        return LETTER_GOES_ON;
    }
}

void letter_writer_commit(struct letter_writer *writer)
{
    writer->committed = writer->delivered;
}

void letter_writer_roll_back(struct letter_writer *writer)
{
    writer->delivered = writer->committed;
}
