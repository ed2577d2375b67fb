/*
 * A consumer's offsets in its group. Kafka deletes them with their topic, so an offset that has gone is the
 * sign that a topic is a new one. It must be looked at before it is written again.
 */
#pragma once

#include "kafka/consumer.h"

/* Sets `committed` and `reading` in the intakes that have not started. */
bool offsets_find(struct consumer *consumer, struct error *err);

/*
 * Sees whether the offsets are still there, and commits those that have moved. Sets each intake's
 * `is_checked`, which stays false if Kafka does not answer. Fails only if an offset has gone.
 */
bool offsets_check(struct consumer *consumer, struct error *err);
