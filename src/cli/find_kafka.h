/* What `find` asks of Kafka. */
#pragma once

#include "cli/findings.h"
#include "deadletter/verdicts.h"

/* Gives each finding of that mailbox its letter, and adds those letters with the id that have no row. */
bool find_letters(struct findings *findings, const struct mailbox *mailbox,
                  const struct outbox_config *outbox, const char *id, struct error *err);

/* Reads the last `depth` offsets of each partition of the finding's topic. `is_whole` says if that was all.
 */
bool find_records(struct finding *finding, int64_t depth, bool *is_whole, struct error *err);
