#pragma once

#include "poll/poll.h"

/* Builds the statements for `sent` and `dead`, and tries them on no rows. */
bool poll_prepare_settle(struct poller *poller, struct error *err);

/*
 * While all goes well, has the server run `sent` on a claim's rows as Kafka takes them, so that neither waits
 * for the other. Nothing is committed unless Kafka confirms every one. Call it after each claim.
 */
void poll_settle_ahead(struct poller *poller, struct batch *batch);

bool poll_settle(struct source *source, struct batch *batch, struct error *err);

/* For `sent_sql` and `dead_sql`. The events are all of one partition, and share their outcome and reason. */
const struct param *poll_settle_params(struct arena *arena, struct selection events);
