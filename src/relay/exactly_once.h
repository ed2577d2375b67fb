/*
 * Kafka's commit and PostgreSQL's are two steps. So each Kafka transaction ends with a marker that lists the
 * rows that are not settled, and a relay that takes over, or that lost track, fences the earlier producers
 * and reads the last marker back.
 *
 * A claim has at most one transaction for its rows. If Kafka is slow, the transaction outlives the claim, and
 * a later claim settles them.
 */
#pragma once

#include "relay/state.h"

/* The transactional id, which is also the markers' key. The caller frees it. */
char *exactly_once_id(const struct outbox_config *config, const struct source *source);

/* Only the owner may call it: the last producer to fence wins. */
bool exactly_once_recover(struct relay *relay, struct error *err);

/* Of the rows that were settling, keeps those that are still as they were. */
bool exactly_once_drop_settled(struct relay *relay, struct arena *arena, struct marker *marker,
                               struct error *err);

/* Before each wave. */
bool exactly_once_begin(struct relay *relay, usec_t deadline, struct error *err);

/* After the last. No row may be settled unless a marker that says so `has_committed`. */
bool exactly_once_commit(struct relay *relay, struct batch *batch, usec_t deadline, bool *has_committed,
                         struct error *err);

/* Between claims. While a transaction is open, none may begin. */
bool exactly_once_is_open(const struct relay *relay);
bool exactly_once_resume(struct relay *relay, struct error *err);

/* Between claims: a transaction that has nothing else. It may stay open. */
bool exactly_once_commit_marker(struct relay *relay, usec_t deadline, struct error *err);
