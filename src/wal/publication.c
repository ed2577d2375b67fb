#include "wal/publication.h"

enum {
    FIRST_WITH_SCHEMAS = 150000,
};

/* A partition is published with any of its ancestors, but then perhaps under that one's name. */
static const char has_sql[] =
    "(SELECT count(*) > 0 AND NOT (p.pubviaroot AND bool_or(kin.oid <> %1$s)) FROM pg_class kin "
    " WHERE kin.oid = ANY (%1$s || ARRAY(SELECT relid::oid FROM pg_partition_ancestors(%1$s))) "
    "   AND (p.puballtables OR %2$s "
    "        OR EXISTS (SELECT FROM pg_publication_rel WHERE (prpubid, prrelid) = (p.oid, kin.oid))))";

static const char has_schema_sql[] =
    "EXISTS (SELECT FROM pg_publication_namespace WHERE (pnpubid, pnnspid) = (p.oid, kin.relnamespace))";

/* Column lists came with version 15. A new partition is published with its table, but a new child is not. */
static const char publication_sql[] =
    "WITH RECURSIVE line (oid) AS ("
    "  SELECT $2::regclass::oid UNION SELECT inhrelid FROM pg_inherits JOIN line ON inhparent = line.oid), "
    "family AS (SELECT oid, oid::regclass::text AS name, relkind, relpersistence, "
    "                  oid = $2::regclass OR NOT relispartition AS needs_listing "
    "           FROM line JOIN pg_class USING (oid) WHERE relpersistence <> 't') "
    "SELECT p.pubinsert, p.pubviaroot OR c.relkind <> 'p', "
    "       (SELECT min(name) FROM family WHERE relkind = 'r' AND relpersistence = 'u'), "
    "       (SELECT min(name) FROM family WHERE relkind = 'f'), "
    "       (SELECT min(name) FROM family WHERE needs_listing AND NOT %s), "
    "       (SELECT min(name) FROM family JOIN pg_publication_rel r "
    "                          ON (r.prpubid, r.prrelid) = (p.oid, family.oid) "
    "        WHERE needs_listing AND to_jsonb(r)->>'prattrs' IS NOT NULL) "
    "FROM pg_publication p, pg_class c WHERE p.pubname = $1 AND c.oid = $2::regclass";

enum {
    HAS_INSERTS,
    IS_VIA_ROOT,
    UNLOGGED_TABLE,
    FOREIGN_TABLE,
    UNLISTED_TABLE,
    NARROWED_TABLE,
};

const char *publication_has_sql(const struct pg *pg, struct arena *arena, const char *oid)
{
    return arena_format(arena, has_sql, oid,
                        PQserverVersion(pg->conn) >= FIRST_WITH_SCHEMAS ? has_schema_sql : "false");
}

bool publication_find(struct pg *pg, const struct outbox_config *config, bool *exists, struct error *err)
{
    scoped(PGresult) found = pg_query(pg, "SELECT FROM pg_publication WHERE pubname = $1",
                                      PARAMS(param_text(config->wal.publication)), err);
    *exists = found && PQntuples(found) > 0;
    return found != NULL;
}

bool publication_create(struct pg *pg, const struct outbox_config *config, const struct table *table,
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

static bool judge_settings(const PGresult *found, const char *name, struct error *err)
{
    if (!result_bool(found, 0, HAS_INSERTS)) {
        error_set(err, FAULT_OUTBOX, "publication %s leaves out inserts", name);
        return error_hint(err, "ALTER PUBLICATION %s SET (publish = 'insert')", name);
    }
    if (!result_bool(found, 0, IS_VIA_ROOT)) {
        error_set(err, FAULT_OUTBOX, "publication %s does not publish partitions as their table", name);
        return error_hint(err, "ALTER PUBLICATION %s SET (publish_via_partition_root = true)", name);
    }
    return true;
}

static bool judge_tables(const PGresult *found, const char *name, struct error *err)
{
    const char *table;
    if ((table = result_text(found, 0, UNLOGGED_TABLE))) {
        error_set(err, FAULT_OUTBOX, "table %s is unlogged, so its rows never reach the log", table);
        return error_hint(err, "ALTER TABLE %s SET LOGGED", table);
    }
    if ((table = result_text(found, 0, FOREIGN_TABLE))) {
        error_set(err, FAULT_OUTBOX, "table %s is foreign, so its rows never reach the log", table);
        return error_hint(err, "detach it from the outbox's table");
    }
    if ((table = result_text(found, 0, UNLISTED_TABLE))) {
        error_set(err, FAULT_OUTBOX, "publication %s leaves out the table %s, whose rows go unsent", name,
                  table);
        return error_hint(
            err,
            "ALTER PUBLICATION %s ADD TABLE ONLY %s -- and insert its unsent rows again; "
            "but if the slot is another outbox's, choose other names in `wal.slot` and `wal.publication`",
            name, table);
    }
    if ((table = result_text(found, 0, NARROWED_TABLE))) {
        error_set(err, FAULT_OUTBOX, "publication %s has a column list for the table %s", name, table);
        return error_hint(
            err,
            "ALTER PUBLICATION %1$s DROP TABLE ONLY %2$s; ALTER PUBLICATION %1$s ADD TABLE ONLY %2$s "
            "-- in one transaction",
            name, table);
    }
    return true;
}

bool publication_check(struct pg *pg, const struct outbox_config *config, const struct table *table,
                       struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    const char *name = pg_quote_name(pg, arena, config->wal.publication);
    const char *sql = arena_format(arena, publication_sql, publication_has_sql(pg, arena, "family.oid"));
    scoped(PGresult) found =
        pg_query(pg, sql, PARAMS(param_text(config->wal.publication), param_text(table->sql)), err);
    if (!found)
        return false;
    if (PQntuples(found) > 0)
        return judge_settings(found, name, err) && judge_tables(found, name, err);
    error_set(err, FAULT_OUTBOX, "replication slot \"%s\" exists, but publication %s does not",
              config->wal.slot, name);
    return error_hint(err, "name the slot's publication in `wal.publication`: one that is made now "
                           "cannot serve what was written before it");
}
