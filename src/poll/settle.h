#pragma once

#include "poll/poll.h"

/* Builds the statements for `sent` and `dead`, and tries them on no rows. */
bool poll_plan_settling(struct poller *poller, struct error *err);

/*
 * While all goes well, has the server run `sent` on a claim's rows as Kafka takes them, so that neither waits
 * for the other. Nothing is committed unless Kafka confirms every one. Call it after each claim.
 */
bool poll_settle_ahead(struct poller *poller, struct batch *batch, struct error *err);

bool poll_prepare_settle(struct source *source, struct batch *batch, struct settlements settlements,
                         uint64_t *xid, struct error *err);
bool poll_settle(struct source *source, struct batch *batch, struct settlements settlements,
                 struct error *err);
bool poll_has_committed(struct source *source, uint64_t xid, bool *has_committed, struct error *err);

/* For `sent_sql` and `dead_sql`. The rows share their tableoid and `dead_error`. */
const struct param *poll_settle_params(struct arena *arena, struct settlements group);
