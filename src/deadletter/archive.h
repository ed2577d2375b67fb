/* Reads the letters that a mailbox holds now, each once. Memory follows the largest letter, not their number.
 */
#pragma once

#include "deadletter/joiner.h"
#include "deadletter/verdicts.h"

typedef void progress_fn(const char *doing, int64_t done, int64_t total);

struct archive;

/* `mailbox` must outlive it. Nothing is created: a topic that does not exist has no letters. */
struct archive *archive_open(const struct mailbox *mailbox, progress_fn *on_progress, struct error *err);
void archive_free(struct archive *archive);
DEFINE_SCOPED_STRUCT(archive)

/* Partition by partition, the oldest first. `letter` is the caller's, and NULL at the end. */
bool archive_next(struct archive *archive, struct dead_letter **letter, enum letter_state *state,
                  struct error *err);

/* How many of the records so far were not this mailbox's letters. */
size_t archive_foreign(const struct archive *archive);
