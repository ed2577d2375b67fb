#pragma once

#include "deadletter/letter.h"
#include "kafka/publisher.h"

/*
 * Writes letters to their dead-letter topic, splitting those that it finds too large. An event whose
 * letter is confirmed becomes OUTCOME_DEAD. The others stay bad, with `unburied` set unless time or the
 * transaction ran out.
 */
void letters_write(struct publisher *publisher, struct arena *arena, struct letter *letters, size_t count,
                   usec_t deadline);

/* Creates the topic if it is missing and that is allowed, and finds whether it can take a letter now. */
bool letters_prepare(struct publisher *publisher, const char *topic, usec_t deadline, struct error *err);
