/* The compacted topic in which a relay keeps what its successor must know: markers, or a position. */
#pragma once

#include "relay/state.h"

struct own_topic marker_topic_of(const struct outbox_config *config);

struct delivery_report marker_topic_send(struct relay *relay, struct arena *arena, struct record record,
                                         usec_t deadline);

/* Always false. */
bool marker_topic_refuse(const struct relay *relay, struct delivery_report report, struct error *err);

/* For a cluster that will not say: only a compacted topic refuses a record that has no key. */
bool marker_topic_probe(struct relay *relay, struct arena *arena, usec_t deadline, enum retention *retention,
                        struct error *err);

bool marker_topic_check(const struct relay *relay, enum retention retention, struct error *err);
