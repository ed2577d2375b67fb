/*
 * With synchronous_commit off, the application's row can be seen before it is on disk. If it were sent, a
 * crash could take it back and give its id to another. So where that is the setting, a claim commits once it
 * has locked its rows, which flushes all that came before, and then locks them again.
 */
#pragma once

#include "source/commit_mode.h"
#include "source/source.h"

struct poller;

struct flush {
    struct commit_mode mode;
    bool is_due; /* for this claim's rows */
};

/* It may leave the rows unlocked, in a new transaction. */
bool flush_after_claim(struct poller *poller, struct batch *batch, struct error *err);

/* poll_lock(), and the flush if it is still due. */
bool flush_and_lock(struct source *source, struct batch *batch, struct selection events, struct error *err);
