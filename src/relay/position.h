/*
 * For a source whose position is kept in Kafka: under the outbox's name, in partition 0 of its marker_topic.
 * With exactly_once the position takes the marker's place in each transaction. Otherwise it follows the
 * records within moments.
 */
#pragma once

#include "relay/state.h"

/* What the topic holds, for a command. It creates no topic, and for another source does nothing. */
bool position_look_up(const struct outbox_config *config, struct arena *arena, struct stored_position *stored,
                      struct error *err);

/* The source's position now, counting every row that Kafka has. */
struct record position_record(struct relay *relay, struct arena *arena);

/* Gives the source the last position before the offset of a barrier. */
bool position_restore(struct relay *relay, struct arena *arena, int64_t barrier, struct error *err);

/* Without exactly_once: does all that, unless the source has its position. */
bool position_load(struct relay *relay, struct error *err);

/* Kafka has the last that position_record() gave. */
void position_note_stored(struct relay *relay);

/* Stores it if it has moved and that is due, and else brings `resume_at` forward to when it is. */
bool position_keep(struct relay *relay, struct error *err);

bool position_store(struct relay *relay, usec_t deadline, struct error *err);
