#include "deadletter/letter.h"

#include <endian.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/topic.h"

enum {
    MOST_NOTES = 17,
    LONGEST_NAME = 1000,
    LARGEST_PART = 512 * 1024, /* with as much again for its key and headers, it fits Kafka's default limit */
    SMALLEST_PART = 128,
    NEVER_PACKED_BELOW = 1024,
};

struct letter_id letter_id(uint64_t id)
{
    struct letter_id written;
    snprintf(written.text, sizeof written.text, "%016" PRIx64, id);
    return written;
}

static void note(struct record *record, const char *name, struct slice value)
{
    record->headers[record->header_count++] = (struct header){ slice_of(name), value };
}

static void note_number(struct arena *arena, struct record *record, const char *name, int64_t number)
{
    note(record, name, slice_of(arena_format(arena, "%" PRId64, number)));
}

/* What is longer names no row or schema, and could keep the letter from being written. */
static void note_name(struct record *record, const char *name, struct slice value)
{
    if (value.data)
        note(record, name, (struct slice){ value.data, MIN(value.size, LONGEST_NAME) });
}

static char *pack_field(char *at, struct slice field)
{
    uint32_t size = htobe32(field.data ? (uint32_t)field.size : UINT32_MAX);
    at = mempcpy(at, &size, sizeof size);
    return field.data ? mempcpy(at, field.data, field.size) : at;
}

/* Only a value can be split, so a topic, key or headers that are too large move into it. */
static struct record pack(struct arena *arena, const struct record *record)
{
    char *start = arena_alloc(arena, record_size(record) + record->topic.size);
    char *at = pack_field(pack_field(pack_field(start, record->topic), record->key), record->payload);
    array_foreach(header, record->headers, record->header_count)
        at = pack_field(pack_field(at, header->name), header->value);
    return (struct record){ .topic = { record->topic.data, MIN(record->topic.size, TOPIC_NAME_MAX) },
                            .payload = { start, (size_t)(at - start) } };
}

static struct record annotate(struct arena *arena, const struct letter *letter, struct record body,
                              bool packed)
{
    struct record record = { .topic = slice_of(letter->topic),
                             .key = body.key,
                             .payload = body.payload,
                             .headers = arena_array(arena, struct header, body.header_count + MOST_NOTES),
                             .partition = ANY_PARTITION };
    array_foreach(header, body.headers, body.header_count)
        record.headers[record.header_count++] = *header;

    note(&record, LETTER_ID, arena_copy(arena, slice_of(letter_id(letter->id).text)));
    note(&record, LETTER_ERROR, slice_of(letter->error));
    note(&record, LETTER_TOPIC, body.topic);
    note(&record, LETTER_OUTBOX, slice_of(letter->owner));
    if (letter->tenant)
        note(&record, LETTER_TENANT, slice_of(letter->tenant));
    note_name(&record, LETTER_ROW, letter->row);
    note_number(arena, &record, LETTER_ATTEMPTS, letter->attempts);
    note(&record, LETTER_FAILED_AT, arena_copy(arena, slice_of(clock_format(letter->failed_at).text)));
    if (letter->record.partition != ANY_PARTITION)
        note_number(arena, &record, LETTER_PARTITION, letter->record.partition);
    if (letter->offset >= 0)
        note_number(arena, &record, LETTER_OFFSET, letter->offset);
    if (letter->record.timestamp)
        note_number(arena, &record, LETTER_TIMESTAMP, letter->record.timestamp);
    note_name(&record, LETTER_SUBJECT, letter->schema.subject);
    note_name(&record, LETTER_SCHEMA_VERSION, letter->schema.version);
    note_name(&record, LETTER_MESSAGE, letter->schema.message);
    if (letter->is_whole_row)
        note(&record, LETTER_FORMAT, slice_of("row"));
    if (packed)
        note(&record, LETTER_PACKED, slice_of("true"));
    return record;
}

struct records letter_records(struct arena *arena, const struct letter *letter, size_t part_bytes)
{
    struct record body = letter->record;
    size_t envelope = record_size(&body) - body.payload.size + body.topic.size;
    bool packed = part_bytes && envelope > MAX(part_bytes, NEVER_PACKED_BELOW);
    if (packed)
        body = pack(arena, &body);

    struct slice whole = body.payload;
    size_t count = part_bytes && whole.size > part_bytes ? howmany(whole.size, part_bytes) : 1;
    struct records records = { arena_array(arena, struct record, count), count };
    for (size_t i = 0; i < count; i++) {
        if (count > 1)
            body.payload =
                (struct slice){ whole.data + i * part_bytes, MIN(part_bytes, whole.size - i * part_bytes) };
        records.items[i] = annotate(arena, letter, body, packed);
        if (count > 1)
            note(&records.items[i], LETTER_PART, slice_of(arena_format(arena, "%zu/%zu", i + 1, count)));
    }
    return records;
}

size_t letter_smaller_parts(size_t part_bytes, size_t refused)
{
    size_t smaller = part_bytes ? part_bytes / 2 : LARGEST_PART;
    while (smaller >= refused)
        smaller /= 2;
    return smaller >= SMALLEST_PART ? smaller : 0;
}
