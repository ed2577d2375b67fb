#include "poll/flush.h"

#include "poll/poll.h"
#include "poll/revisit.h"

static bool is_locked(const struct event *event)
{
    return event->locked;
}

/* Only a transaction that has written waits for the disk, and a row lock is a write. */
static bool flush_if_locked(struct poller *poller, struct batch *batch, struct error *err)
{
    if (!poller->flush.is_due || batch_select(batch, is_locked).count == 0)
        return true;
    batch_foreach(event, batch)
        event->locked = false;
    if (!pg_commit(poller->pg, err))
        return false;
    poller->flush.is_due = false;
    pg_begin(poller->pg);
    poller->pg->finishing = true;
    return true;
}

bool flush_after_claim(struct poller *poller, struct batch *batch, struct error *err)
{
    struct flush *flush = &poller->flush;
    if (batch->count > 0 && !commit_mode_look(&flush->mode, poller->pg, err))
        return false;
    flush->is_due = flush->mode.is_asynchronous;
    return flush_if_locked(poller, batch, err);
}

bool flush_and_lock(struct source *source, struct batch *batch, struct selection events, struct error *err)
{
    struct poller *poller = poller_of(source);
    if (poller->flush.is_due &&
        !(poll_lock(source, batch, events, err) && flush_if_locked(poller, batch, err)))
        return false;
    /* If none was free, one that is free now would go unflushed. */
    return poller->flush.is_due || poll_lock(source, batch, events, err);
}
