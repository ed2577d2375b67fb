#include "cli/find_kafka.h"

#include <sys/param.h>

#include "cli/dlq_rows.h"
#include "cli/dlq_show.h"
#include "deadletter/archive.h"
#include "kafka/reader.h"

enum {
    MOST_RECORDS = 100,
};

static bool is_letter_of(const struct finding *finding, const char *owner, const struct dead_letter *letter)
{
    if (strcmp(finding->owner, owner) != 0 || !finding->condition ||
        !slice_equal(slice_of(finding->tenant.label), slice_of(letter->tenant)) ||
        !finding_has_source_of(finding, &letter->record))
        return false;
    if (letter->row.data && !slice_equal(letter->row, finding->row))
        return false;
    struct slice event_id = letter_event_id(letter);
    return event_id.data ? slice_equal(event_id, finding->event_id) : letter->row.data != NULL;
}

static void file_letter(struct findings *findings, const struct filed_letter *filed,
                        const struct outbox_config *outbox, const char *id)
{
    const struct dead_letter *letter = filed->letter;
    struct finding *owner = NULL;
    array_foreach(finding, findings->items, findings->count)
        owner = is_letter_of(finding, filed->owner, letter) ? finding : owner;
    if (!owner && !slice_equal(letter->row, slice_of(id)) &&
        !slice_equal(letter_event_id(letter), slice_of(id)))
        return;
    if (!owner) {
        owner = findings_add(findings, filed->owner, outbox, &letter->record);
        owner->tenant.label = arena_copy(findings->arena, slice_of(letter->tenant)).data;
        owner->row = arena_copy(findings->arena, letter->row);
        owner->standing = STANDING_DEAD;
    }
    json_decref(owner->letter);
    owner->letter = letter_json(filed, false);
}

bool find_letters(struct findings *findings, const struct mailbox *mailbox,
                  const struct outbox_config *outbox, const char *id, struct error *err)
{
    scoped_struct(archive) archive = archive_open(mailbox, progress_show, err);
    while (archive) {
        scoped_struct(dead_letter) letter = NULL;
        enum letter_state state;
        if (!archive_next(archive, &letter, &state, err))
            break;
        if (!letter)
            return true;
        if (letter_is_of_wanted_tenant(outbox, letter))
            file_letter(findings, &(struct filed_letter){ mailbox->owner, state, letter }, outbox, id);
    }
    return error_wrap(err, "looking among its dead letters");
}

static void note_record(struct finding *finding, const rd_kafka_message_t *message)
{
    scoped_struct(arena) arena = arena_new();
    struct record record = message_record(message, arena);
    const struct header *id = record_header(&record, "id");
    if (!id || !slice_equal(id->value, finding->event_id) || !finding_has_source_of(finding, &record) ||
        json_array_size(finding->records) >= MOST_RECORDS)
        return;
    json_array_append_new(finding->records,
                          json_pack("{so si sI sI}", "topic", json_of_bytes(finding->topic), "partition",
                                    message->partition, "offset", (json_int_t)message->offset, "timestamp",
                                    (json_int_t)rd_kafka_message_timestamp(message, NULL)));
}

bool find_records(struct finding *finding, int64_t depth, bool *is_whole, struct error *err)
{
    scoped_struct(reader) reader = reader_new(&finding->outbox->kafka, finding->topic.data, err);
    if (!reader || !reader_survey(reader, err))
        return false;
    reader->depth = depth;
    finding->records = json_array();
    *is_whole = !reader->has_deletions;
    array_foreach(end, reader->ends, reader->partition_count)
        *is_whole &= *end <= depth;
    for (;;) {
        scoped(rd_kafka_message_t) message = NULL;
        if (!reader_scan(reader, &message, err))
            return false;
        if (!message)
            return true;
        note_record(finding, message);
        progress_show("searching", reader->scanned,
                      MIN(reader->offset_count, depth * reader->partition_count));
    }
}
