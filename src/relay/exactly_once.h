/*
 * Kafka's commit and PostgreSQL's are two steps. So each Kafka transaction ends with a marker that lists its
 * rows, and a relay that takes over, or that lost track, fences the earlier producers and reads the last
 * marker back.
 */
#pragma once

#include "relay/state.h"

/* The transactional id, which is also the markers' key. The caller frees it. */
char *exactly_once_id(const struct relay *relay);

/* Only the owner may call it: the last producer to fence wins. */
bool exactly_once_recover(struct relay *relay, struct error *err);

/* publish() in a transaction. After a failure no event counts as confirmed, until the marker says so. */
bool exactly_once_publish(struct relay *relay, struct batch *batch, struct deadlines deadlines,
                          struct error *err);
