#pragma once

#include "inbox/state.h"

/* True once Kafka has confirmed the message's dead letter. Another call goes on with one that is under way.
 */
bool inbox_dead_letter(struct inbox *inbox, const struct message *message,
                       const struct partition_state *state, const char *error, struct error *err);

/* Gives up the producer, and any letter that is under way. */
void inbox_end_letters(struct inbox *inbox);
