/*
 * Which letters were replayed or discarded. That is kept in a compacted topic of its own, so that the
 * dead-letter topic holds nothing but letters.
 */
#pragma once

#include "base/record.h"
#include "config/config.h"

/* Where the letters of one outbox or inbox are. */
struct mailbox {
    const struct kafka_config *kafka;
    const char *owner;
    const char *topic;
};

enum letter_state {
    LETTER_OPEN,
    LETTER_REPLAYED,
    LETTER_DISCARDED,
};

const char *letter_state_name(enum letter_state state);

const char *verdicts_topic(struct arena *arena, const struct mailbox *mailbox);
extern const struct property verdicts_topic_settings[];

struct record verdict_record(struct arena *arena, const struct mailbox *mailbox, const char *id,
                             enum letter_state state);

/* The ID that the record is about, or NULL if it is no verdict on a letter of this mailbox. */
const char *verdict_read(struct arena *arena, const struct mailbox *mailbox, const struct record *record,
                         enum letter_state *state);
