/*
 * Each relay shows itself with a shared lock for each outbox, and all give a lane to the same one of them.
 * That only spreads the work and keeps a lane's holds in one place: each claim still takes the lane's own
 * lock.
 */
#include <xxhash.h>

#include "pool/state.h"
#include "source/ownership.h"

#define ELECTION_INTERVAL (200 * MILLISECOND)

static const char stand_sql[] = "SELECT pg_advisory_lock_shared($1::int4, $2::int4)";
static const char peers_sql[] =
    "SELECT classid::int8, objid::int8 FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 2 "
    "  AND mode = 'ShareLock' AND database = (SELECT oid FROM pg_database WHERE datname = "
    "current_database()) "
    "ORDER BY 1, 2";

/* Relays whose configs differ in these may know different lanes, so they take turns instead. */
static int64_t key_of(const struct outbox_config *outbox)
{
    uint64_t key = XXH3_64bits_withSeed(outbox->name, strlen(outbox->name), outbox->lanes);
    key = XXH3_64bits_withSeed(outbox->table.text, strlen(outbox->table.text), key);
    array_foreach(pattern, outbox->tables.items, outbox->tables.count)
        key = XXH3_64bits_withSeed(*pattern, strlen(*pattern), key);
    return (int64_t)(key & INT32_MAX);
}

/* One that is about to end, or that has a single tenant, must not be left a share of the rest. */
static bool stands(const struct pool *pool, const struct group *group)
{
    return group->has_lanes && !group->outbox->only_tenant && !pool->drain_by;
}

/* Whoever hashes highest with the lane has it, so a relay that comes or goes moves only its own share. */
static bool wins(const struct member *member, const int64_t *peers, size_t count)
{
    uint64_t best = 0;
    int64_t winner = relay_number();
    const char *name = member->table->name;
    array_foreach(peer, peers, count) {
        uint64_t score = XXH3_64bits_withSeed(name, strlen(name), (uint64_t)*peer << 16 | member->lane);
        winner = score > best ? *peer : winner;
        best = score > best ? score : best;
    }
    return winner == relay_number();
}

static void share_out(const struct pool *pool, struct group *group, const PGresult *locks)
{
    scoped_struct(arena) arena = arena_new();
    int rows = locks && stands(pool, group) ? PQntuples(locks) : 0;
    int64_t *peers = arena_array(arena, int64_t, (size_t)rows);
    size_t count = 0;
    int64_t key = key_of(group->outbox);
    for (int row = 0; row < rows; row++)
        if (result_int(locks, row, 0) == key)
            peers[count++] = result_int(locks, row, 1);
    uint64_t print = XXH3_64bits(peers, count * sizeof *peers);
    if (print == group->peers_print)
        return;
    group->peers_print = print;
    array_foreach(table, group->tables, group->table_count)
        members_foreach(member, *table)
            member->is_ours = wins(member, peers, count);
}

/* It may be only this relay that is cut off from Kafka. */
static bool can_work(struct pool *pool)
{
    bool can = false;
    pthread_mutex_lock(&pool->lock);
    array_foreach(worker, pool->workers, pool->worker_count)
        can |= worker->ready_at && clock_now() - worker->ready_at < 2 * pool->claim_timeout;
    pthread_mutex_unlock(&pool->lock);
    return can;
}

static PGresult *find_peers(struct pool *pool, struct pg *pg, struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    bool is_present = can_work(pool);
    if (pool->is_present && !is_present)
        pg_queue(pg, "SELECT pg_advisory_unlock_all()", NULL);
    array_foreach(group, pool->groups, is_present && !pool->is_present ? pool->group_count : 0)
        if (stands(pool, group))
            pg_queue(pg, stand_sql,
                     PARAMS(param_int8(arena, key_of(group->outbox)), param_int8(arena, relay_number())));
    PGresult *locks = pg_query(pg, peers_sql, NULL, err);
    pool->is_present = locks ? is_present : pool->is_present;
    return locks;
}

bool peers_elect(struct pool_worker *scout, struct error *err)
{
    struct pool *pool = scout->pool;
    if (clock_now() < pool->next_election)
        return true;
    /* Behind a pooler there is no session to hold a lock. */
    scoped(PGresult) locks = scout->pg->pooled ? NULL : find_peers(pool, scout->pg, err);
    if (!locks && !scout->pg->pooled)
        return error_wrap(err, "looking for other relays");
    pool->next_election = clock_now() + ELECTION_INTERVAL;
    pthread_mutex_lock(&pool->lock);
    array_foreach(group, pool->groups, pool->group_count)
        share_out(pool, group, locks);
    pthread_mutex_unlock(&pool->lock);
    return true;
}

bool pool_count_relays(const struct outbox_config *outbox, size_t *count, struct error *err)
{
    scoped_struct(pg) pg = pg_connect_for(outbox, "status", err);
    scoped(PGresult) locks = pg ? pg_query(pg, peers_sql, NULL, err) : NULL;
    *count = 0;
    for (int row = 0; locks && row < PQntuples(locks); row++)
        *count += result_int(locks, row, 0) == key_of(outbox);
    return locks != NULL;
}
