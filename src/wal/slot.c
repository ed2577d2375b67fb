#include "wal/slot.h"

#include <xxhash.h>

#include "observe/log.h"

static const char slot_sql[] =
    "SELECT s.slot_name IS NOT NULL, EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = $2), "
    "       s.active_pid, s.confirmed_flush_lsn, "
    "       s.plugin = 'pgoutput' AND s.database = current_database(), s.wal_status = 'lost', "
    "       current_setting('transaction_read_only')::bool "
    "FROM (SELECT) AS one LEFT JOIN pg_replication_slots s ON s.slot_name = $1";

/* Column lists came with version 15. */
static const char publication_sql[] =
    "SELECT p.pubinsert, p.pubviaroot OR c.relkind <> 'p', "
    "       EXISTS (SELECT FROM pg_publication_tables t WHERE t.pubname = p.pubname "
    "               AND format('%I.%I', t.schemaname, t.tablename) = $2), "
    "       NOT EXISTS (SELECT FROM pg_publication_rel r WHERE (r.prpubid, r.prrelid) = (p.oid, c.oid) "
    "                   AND to_jsonb(r)->>'prattrs' IS NOT NULL), "
    "       (SELECT min(part.oid::regclass::text) FROM pg_partition_tree(c.oid) JOIN pg_class part "
    "        ON part.oid = relid WHERE isleaf AND part.relpersistence = 'u') "
    "FROM pg_publication p, pg_class c WHERE p.pubname = $1 AND c.oid = $2::regclass";

/* A thread serves one outbox, through all of its connections. What it has seen exist, it never creates. */
static _Thread_local bool slot_has_existed;

static const char *marker_name(struct arena *arena, const struct outbox_config *config)
{
    const char *slot = config->wal.slot;
    return arena_format(arena, "%.45s_backfill_%08x", slot, (unsigned)XXH3_64bits(slot, strlen(slot)));
}

bool slot_inspect(struct pg *pg, const struct outbox_config *config, struct slot *slot, struct error *err)
{
    const char *name = config->wal.slot;
    scoped_struct(arena) arena = arena_new();
    scoped(PGresult) found =
        pg_query(pg, slot_sql, PARAMS(param_text(name), param_text(marker_name(arena, config))), err);
    if (!found)
        return error_wrap(err, "looking at replication slot \"%s\"", name);
    *slot = (struct slot){
        .exists = result_bool(found, 0, 0),
        .marked = result_bool(found, 0, 1),
        .reader = (int)result_int(found, 0, 2),
        .confirmed = (lsn_t)result_int(found, 0, 3),
    };
    if (result_bool(found, 0, 6))
        return error_set(err, FAULT_OUTAGE, "PostgreSQL has turned read-only");
    if (slot->exists && !result_bool(found, 0, 4)) {
        error_set(err, FAULT_OUTBOX, "replication slot \"%s\" is not a pgoutput slot of this database", name);
        return error_hint(err, "choose another name in `wal.slot`");
    }
    slot_has_existed |= slot->confirmed != 0;
    if (!result_bool(found, 0, 5))
        return true;
    error_set(err, FAULT_OUTBOX, "PostgreSQL has invalidated replication slot \"%s\", so events may be lost",
              name);
    return error_hint(err,
                      "run SELECT pg_drop_replication_slot('%s'), choose the rows to send again in "
                      "`wal.backfill`, and start once with `run --create-slot`",
                      name);
}

static PGresult *find_publication(struct pg *pg, const struct outbox_config *config,
                                  const struct table *table, struct error *err)
{
    return pg_query(pg, publication_sql, PARAMS(param_text(config->wal.publication), param_text(table->sql)),
                    err);
}

static bool judge_publication(struct pg *pg, const struct outbox_config *config, const struct table *table,
                              const PGresult *found, struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    const char *name = pg_quote_name(pg, arena, config->wal.publication);
    if (PQntuples(found) == 0) {
        error_set(err, FAULT_OUTBOX, "replication slot \"%s\" exists, but publication %s does not",
                  config->wal.slot, name);
        return error_hint(err, "name the slot's publication in `wal.publication`: one that is made now "
                               "cannot serve what was written before it");
    }
    const struct property flaws[] = {
        { "leaves out inserts", "SET (publish = 'insert')" },
        { "does not publish partitions as their table", "SET (publish_via_partition_root = true)" },
        { "leaves out the table", arena_format(arena, "ADD TABLE %s", table->sql) },
        { "has a column list for the table",
          arena_format(arena, "DROP TABLE %1$s; ALTER PUBLICATION %2$s ADD TABLE %1$s -- in one transaction",
                       table->sql, name) },
    };
    for (int i = 0; i < (int)LENGTH(flaws); i++)
        if (!result_bool(found, 0, i)) {
            error_set(err, FAULT_OUTBOX, "publication %s %s", name, flaws[i].name);
            return error_hint(err, "ALTER PUBLICATION %s %s", name, flaws[i].value);
        }
    const char *unlogged = result_text(found, 0, (int)LENGTH(flaws));
    if (!unlogged)
        return true;
    error_set(err, FAULT_OUTBOX, "partition %s is unlogged, so its rows never reach the log", unlogged);
    return error_hint(err, "ALTER TABLE %s SET LOGGED", unlogged);
}

bool slot_check_publication(struct pg *pg, const struct outbox_config *config, const struct table *table,
                            struct error *err)
{
    scoped(PGresult) found = find_publication(pg, config, table, err);
    return found && judge_publication(pg, config, table, found, err);
}

static bool may_create(const struct outbox_config *config, const struct slot *slot, bool published,
                       struct error *err)
{
    if (!slot_has_existed && (config->wal.create_slot || slot->marked || !published))
        return true;
    error_set(err, FAULT_OUTBOX, "replication slot \"%s\" is missing, so events may be lost",
              config->wal.slot);
    return error_hint(err, "choose the rows to send again in `wal.backfill`, and start once with "
                           "`run --create-slot`");
}

static bool check_backfill(struct pg *pg, const struct outbox_config *config, const struct table *table,
                           struct error *err)
{
    if (config->wal.backfill.text)
        return true;
    scoped(char) sql = text_format("SELECT FROM %s LIMIT 1", table->sql);
    scoped(PGresult) any = pg_query(pg, sql, NULL, err);
    if (!any || PQntuples(any) == 0)
        return any != NULL;
    error_set(err, FAULT_OUTBOX, "%s: needed, since the table has rows that a new slot will not see",
              config->wal.backfill.where);
    return error_hint(err,
                      "`true` sends them all, `false` none, and any other SQL condition those it selects");
}

static bool create_publication(struct pg *pg, const struct outbox_config *config, const struct table *table,
                               struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    /* Publishing deletes would make the application's DELETE fail on a table without a key. */
    const char *sql = arena_format(
        arena,
        "CREATE PUBLICATION %s FOR TABLE %s WITH (publish = 'insert', publish_via_partition_root = true)",
        pg_quote_name(pg, arena, config->wal.publication), table->sql);
    if (pg_execute(pg, sql, NULL, err))
        return true;
    if (err->kind == FAULT_OUTBOX)
        error_hint(err, "have the table's owner run %s, and start once with `run --create-slot`", sql);
    return error_wrap(err, "creating publication \"%s\"", config->wal.publication);
}

static bool run_on_marker(struct pg *pg, const struct outbox_config *config, const char *sql,
                          struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    const char *name = marker_name(arena, config);
    return pg_execute(pg, sql, PARAMS(param_text(name)), err) ||
           error_wrap(err, "replication slot \"%s\", which marks the backfill", name);
}

bool slot_prepare(struct pg *pg, const struct outbox_config *config, const struct table *table,
                  const struct slot *slot, struct error *err)
{
    scoped(PGresult) found = find_publication(pg, config, table, err);
    bool published = found && PQntuples(found) > 0;
    if (!found || !may_create(config, slot, published, err) ||
        (!slot->marked && !check_backfill(pg, config, table, err)))
        return false;

    /* The marker is there before the publication commits, or a crash between the two would look like a loss.
     */
    pg_begin(pg);
    bool prepared =
        (published ? judge_publication(pg, config, table, found, err)
                   : create_publication(pg, config, table, err)) &&
        (slot->marked || run_on_marker(pg, config, "SELECT pg_create_physical_replication_slot($1)", err)) &&
        pg_commit(pg, err);
    pg_rollback(pg);
    if (prepared && !published)
        log_info("created publication \"%s\"", config->wal.publication);
    return prepared;
}

bool slot_unmark(struct pg *pg, const struct outbox_config *config, struct error *err)
{
    return run_on_marker(pg, config, "SELECT pg_drop_replication_slot($1)", err);
}
