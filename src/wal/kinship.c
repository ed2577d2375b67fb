/*
 * The log does not say whose child a table was, and the catalog shows only the present. But each of its rows
 * tells when it last changed: one that is older than the slot's catalog_xmin was the same for all that the
 * slot has yet to bring.
 */
#include "wal/kinship.h"

#include "wal/publication.h"

/* The log can show a commit before the catalog does. This waits for its lock, which lasts until both do. */
static const char await_commit_sql[] =
    "SELECT pg_relation_size($1::oid) WHERE EXISTS ("
    "  SELECT FROM pg_locks WHERE locktype = 'transactionid' AND transactionid::text::int8 = $2)";

/* The row of a system column is written with its table, and never again. */
static const char evidence_sql[] =
    "WITH RECURSIVE family (oid) AS ("
    "  SELECT $2::regclass::oid UNION SELECT inhrelid FROM pg_inherits "
    "                                 JOIN family ON inhparent = family.oid), "
    "horizon AS (SELECT age(catalog_xmin) AS age FROM pg_replication_slots WHERE slot_name = $7), "
    "columns AS NOT MATERIALIZED ("
    "  SELECT a.attrelid, a.attname, a.atttypid, age(a.xmin) > (TABLE horizon) AS is_old, "
    "         a.xmin = born.xmin AS is_original, a.xmin = born.xmin AND a.cmin = born.cmin AS is_untouched "
    "  FROM pg_attribute a JOIN pg_attribute born ON (born.attrelid, born.attnum) = (a.attrelid, -1) "
    "  WHERE a.attnum > 0 AND NOT a.attisdropped AND a.attgenerated = ''), "
    "steady AS (SELECT attname::text AS name, atttypid AS type FROM columns "
    "           WHERE attrelid = $2::regclass AND (is_old OR is_original)) "
    "SELECT format('%%I.%%I', $3, $4) = $2 OR $1::oid IN (TABLE family), "
    "       EXISTS (TABLE steady EXCEPT SELECT * FROM unnest($5, $6::oid[])), "
    "       EXISTS (SELECT FROM columns JOIN steady ON name = attname "
    "               WHERE attrelid = $1::oid AND (is_old OR is_untouched)), "
    "       o.relkind = 'p' OR NOT o.relhassubclass AND age(o.xmin) > (TABLE horizon), "
    "       o.relhassubclass AND NOT EXISTS ("
    "         SELECT FROM pg_class rival WHERE relhassubclass AND relkind = 'r' "
    "         AND oid NOT IN (TABLE family) AND %s AND NOT EXISTS ("
    "           TABLE steady EXCEPT SELECT attname::text, atttypid FROM columns "
    "                               WHERE attrelid = rival.oid)), "
    "       pg_stat_get_analyze_count(o.oid) + pg_stat_get_autoanalyze_count(o.oid) > 0 AND NOT EXISTS ("
    "         SELECT FROM pg_class other WHERE relkind IN ('r', 'p') AND oid <> $1::oid "
    "         AND oid NOT IN (TABLE family) AND %s) "
    "FROM pg_class o LEFT JOIN pg_publication p ON pubname = $8 WHERE o.oid = $2::regclass";

enum {
    IS_FAMILY,         /* or has the outbox's name, which may have been renamed or made anew since */
    LACKS_A_COLUMN,    /* a child has all of its parent's */
    WAS_NOT_DETACHED,  /* NO INHERIT changes every inherited column */
    HAD_NO_CHILDREN,   /* a partition's rows come under its root's name */
    IS_THE_ONE_PARENT, /* of the published tables with such columns, only the outbox has had children */
    IS_ALL_PUBLISHED,  /* ANALYZE erases that sign, but the publication has nothing else */
};

static struct param text_array(struct arena *arena, struct slices items)
{
    size_t bytes = 0;
    array_foreach(item, items.items, items.count)
        bytes += item->size;
    struct array_param array = array_param_new(arena, TYPE_TEXT_ARRAY, TYPE_TEXT, items.count, bytes);
    array_foreach(item, items.items, items.count)
        array_param_add(&array, *item);
    return array.param;
}

static enum kinship weigh(const PGresult *evidence)
{
    if (result_bool(evidence, 0, IS_FAMILY))
        return KINSHIP_PRESENT;
    if (result_bool(evidence, 0, LACKS_A_COLUMN) || result_bool(evidence, 0, WAS_NOT_DETACHED) ||
        result_bool(evidence, 0, HAD_NO_CHILDREN))
        return KINSHIP_NONE;
    return result_bool(evidence, 0, IS_THE_ONE_PARENT) || result_bool(evidence, 0, IS_ALL_PUBLISHED)
               ? KINSHIP_FORMER
               : KINSHIP_DOUBTFUL;
}

bool kinship_find(struct pg *pg, const struct outbox_config *config, const char *outbox,
                  const struct logged_table *table, enum kinship *kinship, struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    struct param oid = param_int8(arena, table->oid);
    if (!pg_execute(pg, await_commit_sql, PARAMS(oid, param_int8(arena, table->xid)), err))
        return error_wrap(err, "waiting for a commit that changes table \"%s\"", table->name);

    size_t count = table->layout->count;
    struct slices names = { arena_array(arena, struct slice, count), count };
    struct slices types = { arena_array(arena, struct slice, count), count };
    for (size_t i = 0; i < count; i++) {
        names.items[i] = slice_of(table->layout->columns[i].name);
        types.items[i] = slice_of(arena_format(arena, "%u", table->layout->columns[i].type));
    }
    const char *sql = arena_format(arena, evidence_sql, publication_has_sql(pg, arena, "rival.oid"),
                                   publication_has_sql(pg, arena, "other.oid"));
    scoped(PGresult) evidence =
        pg_query(pg, sql,
                 PARAMS(oid, param_text(outbox), param_text(table->schema), param_text(table->name),
                        text_array(arena, names), text_array(arena, types), param_text(config->wal.slot),
                        param_text(config->wal.publication)),
                 err);
    if (!evidence)
        return error_wrap(err, "looking up table \"%s\"", table->name);
    *kinship = weigh(evidence);
    return true;
}
