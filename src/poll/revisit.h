/* The source's calls that go back to rows which a claim has listed. */
#pragma once

#include "poll/poll.h"

bool poll_lock(struct source *source, struct batch *batch, struct selection events, struct error *err);
bool poll_whole_row(struct source *source, struct batch *batch, struct event *event, struct slice *json,
                    struct error *err);
bool poll_verify(struct source *source, struct slices rows, bool *exists, struct error *err);
