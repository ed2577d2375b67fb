#include "source/ownership.h"

#include <sys/auxv.h>
#include <xxhash.h>

#include "observe/log.h"
#include "source/mapping.h"

#define ELECTION_INTERVAL (180 * MILLISECOND)

/* No timeout of the server's ends a session that is stuck halfway through a message. */
static const char end_frozen_owner_sql[] =
    "SELECT pg_terminate_backend(a.pid) FROM pg_locks l JOIN pg_stat_activity a USING (pid) "
    "WHERE l.locktype = 'advisory' AND l.granted AND l.objsubid = 1 "
    "  AND (l.classid::int8 << 32 | l.objid::int8) = $1 AND a.datname = current_database() "
    "  AND a.usename = session_user  "
    "  AND a.wait_event IN ('ClientRead', 'ClientWrite') AND a.state = 'active' "
    "  AND a.query_start < clock_timestamp() - $2" MICROSECONDS_SQL;

/* Each relay that could run a lane shows itself with a lock, and all pick the same one from the list. */
static const char stand_sql[] = "SELECT pg_advisory_lock_shared(($1 >> 32)::int4, $2::int4)";
static const char elect_sql[] =
    "SELECT (array_agg(objid::int8 ORDER BY objid))[$3 % count(*) + 1] = $2 FROM pg_locks "
    "WHERE locktype = 'advisory' AND objsubid = 2 AND classid::int8 = $1 >> 32 "
    "  AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";

struct ownership ownership_of(const char *table_sql, const char *outbox, struct lane lane)
{
    scoped(char) name = text_format("outboxd %s %s %u/%u", table_sql, outbox, lane.number, lane.count);
    return (struct ownership){ .key = (int64_t)(XXH3_64bits(name, strlen(name)) >> 1), .lane = lane };
}

/* Process ids will not do: in containers they are all 1. */
int64_t relay_number(void)
{
    enum {
        RANDOM_BYTES = 16
    };
    const void *random = (const void *)getauxval(AT_RANDOM); // NOLINT(performance-no-int-to-ptr)
    return (int64_t)(XXH3_64bits(random, RANDOM_BYTES) & INT32_MAX);
}

static bool elect(struct ownership *ownership, struct pg *pg, struct arena *arena, struct error *err)
{
    if (clock_now() < ownership->next_election)
        return true;
    ownership->next_election = clock_now() + ELECTION_INTERVAL;
    struct param key = param_int8(arena, ownership->key);
    const struct param *params =
        PARAMS(key, param_int8(arena, relay_number()), param_int8(arena, ownership->lane.number));
    if (!ownership->is_candidate)
        pg_queue(pg, stand_sql, params);
    scoped(PGresult) elected = pg_query(pg, elect_sql, params, err);
    if (!elected)
        return false;
    ownership->is_candidate = true;
    ownership->is_preferred = result_bool(elected, 0, 0);
    if (ownership->is_preferred || !ownership->held)
        return true;
    ownership->held = !pg_execute(pg, "SELECT pg_advisory_unlock($1)", PARAMS(key), err);
    return !ownership->held;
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
    bool spread = ownership->lane.count > 1 && pg_has_session(pg);
    *owned = ownership->held;
    if (*owned && !spread)
        return true;

    scoped_struct(arena) arena = arena_new();
    if (spread && !elect(ownership, pg, arena, err))
        return false;
    *owned = ownership->held;
    if (*owned)
        return true;
    if (spread && !ownership->is_preferred)
        return end_frozen_owner(ownership, pg, arena, err);

    if (!pg_has_session(pg))
        pg_begin(pg);
    const char *sql =
        !pg_has_session(pg) ? "SELECT pg_try_advisory_xact_lock($1)" : "SELECT pg_try_advisory_lock($1)";
    scoped(PGresult) result = pg_query(pg, sql, PARAMS(param_int8(arena, ownership->key)), err);
    *owned = result && result_bool(result, 0, 0);
    ownership->held = *owned && pg_has_session(pg);
    if (*owned)
        return true;
    pg_rollback(pg);
    return result && end_frozen_owner(ownership, pg, arena, err);
}

static const char lock_holder_sql[] =
    "SELECT l.pid, a.application_name FROM pg_locks l LEFT JOIN pg_stat_activity a USING (pid) "
    "WHERE l.locktype = 'advisory' AND l.granted AND l.objsubid = 1 "
    "  AND (l.classid::int8 << 32 | l.objid::int8) = $1 "
    "  AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database())";

void ownership_add_owner(json_t *owners, unsigned lane, const PGresult *session)
{
    if (PQntuples(session) == 0 || PQgetisnull(session, 0, 0))
        return;
    json_t *owner = json_pack("{si sI}", "lane", (int)lane, "pid", (json_int_t)result_int(session, 0, 0));
    const char *application = result_text(session, 0, 1);
    json_object_set_new(owner, "application",
                        json_printable(application && *application ? application : NULL));
    json_array_append_new(owners, owner);
}

bool ownership_report(struct pg *pg, const struct outbox_config *outbox, json_t *report, struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    const struct table *table = table_describe(pg, arena, outbox->table.text, err);
    if (!table)
        return mapping_blame(NULL, outbox->table.where, err);
    scoped(json_t) owners = json_array();
    for (unsigned lane = 0; lane < outbox->lanes; lane++) {
        int64_t key = ownership_of(table->sql, outbox->name, (struct lane){ lane, outbox->lanes }).key;
        scoped(PGresult) holder = pg_query(pg, lock_holder_sql, PARAMS(param_int8(arena, key)), err);
        if (!holder)
            return false;
        ownership_add_owner(owners, lane, holder);
    }
    json_object_set(report, "owners", owners);
    return true;
}
