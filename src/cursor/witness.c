#include "cursor/witness.h"

#include <inttypes.h>

static bool is_same_row(struct witness known, struct witness found)
{
    bool contents_compare = found.columns == known.columns;
    if (contents_compare && found.content != known.content)
        return false;
    if (found.table != known.table)
        return contents_compare;
    /* An update of another column gives it a new xmin too. */
    return found.xmin == known.xmin || found.xmin == 0 || found.history == known.history;
}

/* The known row has gone. That is only a deletion if all else is as it was. */
static bool is_deletion(struct witness known, struct witness found, struct ranges gaps)
{
    if (found.id == NO_ID)
        return found.table == known.table;
    bool is_older = found.xmin == 0 || (int32_t)(uint32_t)(found.xmin - known.next_xid) < 0;
    return (is_older || ranges_have(gaps, found.id)) && found.table == known.table &&
           found.history == known.history;
}

static bool find_change(struct witness known, struct witness found, int64_t read_to, struct ranges gaps,
                        struct error *err)
{
    if (found.drawn != NO_ID && found.drawn < known.drawn && found.drawn < read_to)
        return !error_set(err, FAULT_OUTBOX, "the sequence has gone back to %" PRId64, found.drawn);
    if (found.id > known.id && !ranges_have(gaps, found.id))
        return !error_set(err, FAULT_OUTBOX, "row %" PRId64 " is new", found.id);
    if (found.id < known.id && !is_deletion(known, found, gaps))
        return !error_set(err, FAULT_OUTBOX, "row %" PRId64 " has gone", known.id);
    if (found.id == known.id && found.id != NO_ID && !is_same_row(known, found))
        return !error_set(err, FAULT_OUTBOX, "row %" PRId64 " is not the one that was read", known.id);
    return false;
}

bool witness_confirm(struct witness *known, struct witness found, int64_t read_to, struct ranges gaps,
                     struct error *err)
{
    if (find_change(*known, found, read_to, gaps, err)) {
        error_wrap(err, "ids that the cursor has passed (up to %" PRId64 ") may be in use again", read_to);
        return error_hint(err,
                          "after a restore, a failover that lost commits or a reset of the sequence, name "
                          "the first row to send: outboxd cursor set ID (or beginning)");
    }
    if (found.id == known->id)
        found.next_xid = known->next_xid;
    *known = found;
    return true;
}
