#include "inbox/dead_letter.h"

#include <inttypes.h>
#include <xxhash.h>

#include "base/text.h"

/* The timestamp tells a record from the one that had its place before the topic was made anew. */
static uint64_t id_of(const struct inbox *inbox, const struct message *message)
{
    const struct record *record = &message->record;
    scoped(char) place = text_format("%s %s %d %" PRId64 " %" PRId64, inbox->config->name, record->topic.data,
                                     record->partition, message->offset, record->timestamp);
    return XXH3_128bits(place, strlen(place)).high64;
}

void inbox_end_letters(struct inbox *inbox)
{
    publisher_free(take(inbox->letters.publisher));
    letter_writer_free(take(inbox->letters.writer));
}

static bool next_report(struct inbox_letters *letters, struct arena *arena, struct delivery_report *report,
                        usec_t deadline, struct error *err)
{
    if (publisher_is_busy(letters->publisher))
        return publisher_late_report(letters->publisher, arena, report, deadline) ||
               error_set(err, FAULT_TOPIC, "Kafka has not confirmed it yet");
    if (clock_now() >= deadline)
        return error_set(err, FAULT_TOPIC, "Kafka has not confirmed all of it yet");
    if (!publisher_ready(letters->publisher, deadline, err))
        return false;
    struct outgoing outgoing = { .record = letter_writer_next(letters->writer) };
    publisher_send(letters->publisher, (struct wave){ arena, &outgoing, 1 }, deadline);
    *report = outgoing.report;
    return true;
}

static bool write_on(struct inbox_letters *letters, usec_t deadline, struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    for (struct delivery_report report = { 0 }; next_report(letters, arena, &report, deadline, err);) {
        enum letter_progress progress = letter_writer_report(letters->writer, &report);
        if (progress == LETTER_GOES_ON)
            continue;
        letter_writer_free(take(letters->writer));
        return progress == LETTER_WRITTEN || error_set(err, FAULT_TOPIC, "%s", report.reason);
    }
    letter_writer_keep(letters->writer, NULL);
    return false;
}

static bool begin(struct inbox *inbox, const struct letter *letter, usec_t deadline, struct error *err)
{
    struct inbox_letters *letters = &inbox->letters;
    if (quota_left(&letters->quota, clock_now()) == 0)
        return error_set(err, FAULT_ROW, "dead_letter.max_per_minute is %u", letters->quota.per_minute);
    letters->publisher =
        letters->publisher ?: publisher_new(&inbox->config->kafka, NULL, inbox->config->claim_timeout);
    if (!publisher_ready(letters->publisher, deadline, err) ||
        !publisher_provide_topic(letters->publisher, letters_topic(letter->topic), NULL, deadline, err))
        return false;
    letters->writer = letter_writer_new(letter);
    letters->id = letter->id;
    return true;
}

bool inbox_dead_letter(struct inbox *inbox, const struct message *message,
                       const struct partition_state *state, const char *error, struct error *err)
{
    struct inbox_letters *letters = &inbox->letters;
    struct letter letter = { .owner = inbox->config->name,
                             .topic = inbox->config->dead_letter.topic,
                             .id = id_of(inbox, message),
                             .record = message->record,
                             .error = error,
                             .attempts = state->attempts,
                             .failed_at = clock_wall(),
                             .offset = message->offset };
    /* Letters take turns, or two long ones would each undo the other. Its owner comes back within retry.max.
     */
    if (letters->writer && letters->id != letter.id) {
        if (clock_now() - letters->used_at < 2 * inbox->config->retry.max + inbox->config->claim_timeout)
            return error_set(err, FAULT_TOPIC, "another is being written");
        inbox_end_letters(inbox);
    }
    /* Short enough that the connection to PostgreSQL does not pass for idle. */
    usec_t deadline = clock_now() + inbox->config->claim_timeout / 2;
    letters->used_at = deadline;
    if ((!letters->writer && !begin(inbox, &letter, deadline, err)) || !write_on(letters, deadline, err))
        return false;

    quota_spend(&letters->quota, 1, clock_now());
    inbox->task.status.dead_letters++;
    scoped(char) news =
        text_format("record %d:%" PRId64 " of %s became dead letter %s: %s", message->record.partition,
                    message->offset, message->record.topic.data, letter_id(letter.id).text, state->reason);
    log_warn("%s", news);
    status_note(&inbox->task.status, FAULT_ROW, news, clock_wall());
    return true;
}
