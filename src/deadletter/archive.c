#include "deadletter/archive.h"

#include "deadletter/marks.h"
#include "kafka/reader.h"

/* A mark is a letter's state above MARK_STATE, until the letter has been given out. */
enum {
    MARK_GIVEN = 1,
    MARK_STATE,
};

struct archive {
    const struct mailbox *mailbox;
    progress_fn *on_progress;
    struct reader *reader;
    int32_t partition;
    struct joiner joiner;
    struct marks *marks;
};

static struct reader *survey(const struct mailbox *mailbox, const char *topic, struct error *err)
{
    scoped_struct(reader) reader = reader_new(mailbox->kafka, topic, err);
    return reader && reader_survey(reader, err) ? take(reader) : NULL;
}

static bool note_verdict(struct archive *archive, const rd_kafka_message_t *message, struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    struct record record = message_record(message, arena);
    enum letter_state state;
    uint8_t before;
    const char *id = verdict_read(arena, archive->mailbox, &record, &state);
    return !id || marks_swap(archive->marks, id, (uint8_t)(MARK_STATE + state), &before, err);
}

static bool load_verdicts(struct archive *archive, struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    scoped_struct(reader) reader = survey(archive->mailbox, verdicts_topic(arena, archive->mailbox), err);
    archive->marks = reader ? marks_new(archive->reader->offset_count + reader->offset_count, err) : NULL;
    if (!archive->marks)
        return false;
    for (;;) {
        scoped(rd_kafka_message_t) message = NULL;
        if (!reader_scan(reader, &message, err))
            return false;
        if (!message)
            return true;
        if (!note_verdict(archive, message, err))
            return false;
        archive->on_progress("reading which letters are resolved", reader->scanned, reader->offset_count);
    }
}

struct archive *archive_open(const struct mailbox *mailbox, progress_fn *on_progress, struct error *err)
{
    scoped_struct(archive) archive = allocate(struct archive, 1);
    *archive = (struct archive){ mailbox, on_progress, survey(mailbox, mailbox->topic, err),
                                 .joiner.owner = mailbox->owner };
    return archive->reader && (archive->reader->offset_count == 0 || load_verdicts(archive, err))
               ? take(archive)
               : NULL;
}

void archive_free(struct archive *archive)
{
    if (!archive)
        return;
    joiner_clear(&archive->joiner);
    marks_free(archive->marks);
    reader_free(archive->reader);
    free(archive);
}

static struct dead_letter *join(struct archive *archive, const rd_kafka_message_t *message)
{
    /* A letter's parts share a partition. */
    if (message->partition != archive->partition)
        joiner_clear(&archive->joiner);
    archive->partition = message->partition;
    scoped_struct(arena) arena = arena_new();
    struct record record = message_record(message, arena);
    return joiner_add(&archive->joiner, &record);
}

bool archive_next(struct archive *archive, struct dead_letter **letter, enum letter_state *state,
                  struct error *err)
{
    for (*letter = NULL; !*letter;) {
        scoped(rd_kafka_message_t) message = NULL;
        if (!reader_scan(archive->reader, &message, err))
            return false;
        if (!message)
            return true;
        archive->on_progress("going through dead letters", archive->reader->scanned,
                             archive->reader->offset_count);

        scoped_struct(dead_letter) joined = join(archive, message);
        uint8_t mark = MARK_GIVEN;
        if (joined && !marks_swap(archive->marks, joined->id, MARK_GIVEN, &mark, err))
            return false;
        if (mark != MARK_GIVEN) {
            *state = mark ? mark - MARK_STATE : LETTER_OPEN;
            *letter = take(joined);
        }
    }
    return true;
}

size_t archive_foreign(const struct archive *archive)
{
    return archive->joiner.foreign;
}
