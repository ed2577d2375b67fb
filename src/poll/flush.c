#include "poll/flush.h"

#include "poll/poll.h"
#include "poll/revisit.h"

#define LOOK_INTERVAL SECOND

/* A setting of the relay's own hides the server's, and was probably made because that is off. */
static const char is_off_sql[] =
    "SELECT setting = 'off' OR source IN ('user', 'database user', 'client') OR EXISTS ("
    "    SELECT FROM pg_db_role_setting, unnest(setconfig) AS given "
    "    WHERE setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database())) "
    "      AND given ~* '^synchronous_commit=(off|false|no|0)$') "
    "FROM pg_settings WHERE name = 'synchronous_commit'";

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
    if (batch->count > 0 && !flush->is_needed && clock_now() >= flush->next_look) {
        scoped(PGresult) is_off = pg_query(poller->pg, is_off_sql, NULL, err);
        if (!is_off)
            return false;
        flush->is_needed = result_bool(is_off, 0, 0);
        flush->next_look = clock_now() + LOOK_INTERVAL;
    }
    flush->is_due = flush->is_needed;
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
