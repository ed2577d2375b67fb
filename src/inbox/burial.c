#include "inbox/burial.h"

#include <inttypes.h>
#include <xxhash.h>

#include "deadletter/writer.h"
#include "observe/log.h"

/* The timestamp tells a record from the one that had its place before the topic was made anew. */
static struct identity identity_of(const struct inbox *inbox, const struct message *message)
{
    const struct record *record = &message->record;
    scoped(char) place = text_format("%s %s %d %" PRId64 " %" PRId64, inbox->config->name, record->topic.data,
                                     record->partition, message->offset, record->timestamp);
    XXH128_canonical_t hash;
    XXH128_canonicalFromHash(&hash, XXH3_128bits(place, strlen(place)));
    struct identity identity;
    memcpy(identity.bytes, hash.digest, sizeof identity.bytes);
    return identity;
}

static bool prepare(struct inbox *inbox, usec_t deadline, struct error *err)
{
    const struct inbox_config *config = inbox->config;
    if (quota_left(&inbox->quota, clock_now()) == 0)
        return error_set(err, FAULT_ROW, "dead_letter.max_per_minute is %u", inbox->quota.per_minute);
    inbox->publisher = inbox->publisher ?: publisher_new(inbox->kafka, NULL, 0);
    inbox->last_letter = clock_now();
    return publisher_ready(inbox->publisher, deadline, err) &&
           letters_prepare(inbox->publisher, config->dead_letter.topic, deadline, err);
}

bool burial_write(struct inbox *inbox, const struct message *message, const struct partition_state *standing,
                  const char *cause, struct error *err)
{
    /* Short enough that the connection to PostgreSQL does not pass for idle. */
    usec_t deadline = clock_now() + inbox->config->claim_timeout / 2;
    if (!prepare(inbox, deadline, err))
        return false;

    scoped_struct(arena) arena = arena_new();
    struct event event = { .record = message->record,
                           .identity = identity_of(inbox, message),
                           .outcome = OUTCOME_BAD,
                           .reason = cause,
                           .attempts = standing->attempts };
    struct letter letter = { .owner = inbox->config->name,
                             .topic = inbox->config->dead_letter.topic,
                             .event = &event,
                             .failed_at = clock_wall(),
                             .offset = &message->offset };
    letters_write(inbox->publisher, arena, &letter, 1, deadline);
    if (event.outcome != OUTCOME_DEAD) {
        /* If it has arrived all the same, the next one has its ID, and `dlq` shows them as one. */
        if (!event.unburied)
            publisher_free(take(inbox->publisher));
        return error_set(err, FAULT_TOPIC, "%s", event.unburied ?: "Kafka did not confirm it in time");
    }
    quota_spend(&inbox->quota, 1, clock_now());
    inbox->task.status.dead_letters++;
    const char *news = arena_format(arena, "record %d:%" PRId64 " of %s became dead letter %s: %s",
                                    message->record.partition, message->offset, message->record.topic.data,
                                    letter_id(arena, &event.identity), standing->reason);
    log_warn("%s", news);
    status_note(&inbox->task.status, FAULT_ROW, news, clock_wall());
    return true;
}

void burial_tidy(struct inbox *inbox)
{
    if (inbox->publisher && clock_now() - inbox->last_letter > MINUTE)
        publisher_free(take(inbox->publisher));
}
