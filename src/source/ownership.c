#include "source/ownership.h"

#include <xxhash.h>

#include "observe/log.h"

/* No timeout of the server's ends a session that is stuck halfway through a message. */
static const char end_frozen_owner_sql[] =
    "SELECT pg_terminate_backend(a.pid) FROM pg_locks l JOIN pg_stat_activity a USING (pid) "
    "WHERE l.locktype = 'advisory' AND l.granted AND l.objsubid = 1 "
    "  AND (l.classid::int8 << 32 | l.objid::int8) = $1 AND a.datname = current_database() "
    "  AND a.usename = session_user AND a.application_name LIKE 'outboxd %' "
    "  AND a.wait_event IN ('ClientRead', 'ClientWrite') AND a.state = 'active' "
    "  AND a.query_start < clock_timestamp() - $2 * interval '1 microsecond'";

struct ownership ownership_of(const char *table_sql, const char *outbox)
{
    scoped(char) name = text_format("outboxd %s %s", table_sql, outbox);
    return (struct ownership){ .key = (int64_t)(XXH3_64bits(name, strlen(name)) >> 1) };
}

static bool end_frozen_owner(struct ownership *ownership, struct pg *pg, struct arena *arena,
                             struct error *err)
{
    if (clock_now() < ownership->next_inspection)
        return true;
    ownership->next_inspection = clock_now() + pg->timeout / 4;
    scoped(PGresult) ended =
        pg_query(pg, end_frozen_owner_sql,
                 PARAMS(param_int8(arena, ownership->key), param_int8(arena, pg->timeout)), err);
    if (ended && PQntuples(ended) > 0)
        log_warn("ended the session of an owner that had been stuck for longer than claim_timeout");
    return ended || !pg->broken;
}

bool ownership_take(struct ownership *ownership, struct pg *pg, bool *owned, struct error *err)
{
    *owned = ownership->held;
    if (*owned)
        return true;

    scoped_struct(arena) arena = arena_new();
    if (pg->pooled)
        pg_begin(pg);
    const char *sql = pg->pooled ? "SELECT pg_try_advisory_xact_lock($1)" : "SELECT pg_try_advisory_lock($1)";
    scoped(PGresult) result = pg_query(pg, sql, PARAMS(param_int8(arena, ownership->key)), err);
    *owned = result && result_bool(result, 0, 0);
    ownership->held = *owned && !pg->pooled;
    if (*owned)
        return true;
    pg_rollback(pg);
    return result && end_frozen_owner(ownership, pg, arena, err);
}
