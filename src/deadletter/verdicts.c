#include "deadletter/verdicts.h"

#include "base/topic.h"
#include "deadletter/joiner.h"

#define USUAL_PREFIX "outboxd.dlq."

const struct property verdicts_topic_settings[] = {
    { "cleanup.policy", "compact" },
    { 0 },
};

const char *letter_state_name(enum letter_state state)
{
    static const char *const names[] = {
        [LETTER_OPEN] = "open",
        [LETTER_REPLAYED] = "replayed",
        [LETTER_DISCARDED] = "discarded",
    };
    return names[state];
}

/* A subscription to outboxd.dlq.* must not match it. Two mailboxes may get the same one: keys keep them
 * apart. */
const char *verdicts_topic(struct arena *arena, const struct mailbox *mailbox)
{
    bool is_usual = text_starts_with(mailbox->topic, USUAL_PREFIX);
    const char *name =
        arena_format(arena, "outboxd.resolved.%s", mailbox->topic + (is_usual ? strlen(USUAL_PREFIX) : 0));
    return arena_format(arena, "%.*s", TOPIC_NAME_MAX, name);
}

static struct slice key_of(struct arena *arena, const struct mailbox *mailbox, const char *id)
{
    return slice_of(arena_format(arena, "%s %s %s", id, mailbox->topic, mailbox->owner));
}

struct record verdict_record(struct arena *arena, const struct mailbox *mailbox, const char *id,
                             enum letter_state state)
{
    return (struct record){ .topic = slice_of(verdicts_topic(arena, mailbox)),
                            .key = key_of(arena, mailbox, id),
                            .payload = slice_of(letter_state_name(state)),
                            .partition = ANY_PARTITION };
}

const char *verdict_read(struct arena *arena, const struct mailbox *mailbox, const struct record *record,
                         enum letter_state *state)
{
    if (record->key.size < LETTER_ID_LENGTH)
        return NULL;
    struct slice id = arena_copy(arena, (struct slice){ record->key.data, LETTER_ID_LENGTH });
    if (!letter_id_is_legal(id) || !slice_equal(record->key, key_of(arena, mailbox, id.data)))
        return NULL;
    /* Anything else, such as a tombstone, opens the letter again. */
    *state = LETTER_DISCARDED;
    while (*state != LETTER_OPEN && !slice_equal(record->payload, slice_of(letter_state_name(*state))))
        (*state)--;
    return id.data;
}
