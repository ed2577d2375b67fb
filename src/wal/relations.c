#include "wal/relations.h"

#include "observe/log.h"
#include "wal/encoding.h"
#include "wal/publication.h"

/* Whether a table that the stream names was the outbox, or a child of it, when its rows were written. */
enum kinship {
    KINSHIP_NONE,
    KINSHIP_PRESENT,
    KINSHIP_FORMER,   /* it has been dropped or detached since */
    KINSHIP_DOUBTFUL, /* the same, and it may as well have been something else */
};

struct logged_table {
    Oid oid;
    const char *schema;
    const char *name;
    const struct layout *layout;
    uint32_t xid; /* of the transaction that brings it */
};

/* The log can show a commit before the catalog does. This waits for its lock, which lasts until both do. */
static const char await_commit_sql[] =
    "SELECT pg_relation_size($1::oid) WHERE EXISTS ("
    "  SELECT FROM pg_locks WHERE locktype = 'transactionid' AND transactionid::text::int8 = $2)";

/*
 * The log does not say whose child a table was, and the catalog shows only the present. But each of its rows
 * tells when it last changed: one that is older than the slot's catalog_xmin was the same for all that the
 * slot has yet to bring. The row of a system column is written with its table, and never again.
 */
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
    "         SELECT FROM pg_class other_parent WHERE relhassubclass AND relkind = 'r' "
    "         AND oid NOT IN (TABLE family) AND %s AND NOT EXISTS ("
    "           TABLE steady EXCEPT SELECT attname::text, atttypid FROM columns "
    "                               WHERE attrelid = other_parent.oid)), "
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

static bool find_kinship(const struct relations *relations, const struct logged_table *table,
                         enum kinship *kinship, struct error *err)
{
    struct pg *pg = relations->pg;
    const struct outbox_config *config = relations->config;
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
    const char *sql = arena_format(arena, evidence_sql, publication_has_sql(pg, arena, "other_parent.oid"),
                                   publication_has_sql(pg, arena, "other.oid"));
    scoped(PGresult) evidence =
        pg_query(pg, sql,
                 PARAMS(oid, param_text(relations->table), param_text(table->schema), param_text(table->name),
                        text_array(arena, names), text_array(arena, types), param_text(config->wal.slot),
                        param_text(config->wal.publication)),
                 err);
    if (!evidence)
        return error_wrap(err, "looking up table \"%s\"", table->name);
    *kinship = weigh(evidence);
    return true;
}

struct relation *relations_find(const struct relations *relations, Oid oid)
{
    struct relation *relation;
    HASH_FIND(hh, relations->first, &oid, sizeof oid, relation);
    return relation;
}

void relations_clear(struct relations *relations)
{
    HASH_CLEAR(hh, relations->first);
}

static bool is_unchanged(const struct layout *layout, struct pgoutput message)
{
    if (!layout || layout->count != message.count)
        return false;
    array_foreach(known, layout->columns, layout->count) {
        struct pgoutput_column column = pgoutput_next_column(&message.body);
        if (column.type != known->type || strcmp(column.name, known->logged_name) != 0)
            return false;
    }
    return true;
}

static struct layout *read_layout(struct pg *pg, struct arena *arena, struct pgoutput message,
                                  struct error *err)
{
    struct layout *layout = layout_new(arena, message.count);
    array_foreach(column, layout->columns, layout->count)
        if (!layout_name_column(pg, arena, column, pgoutput_next_column(&message.body), err))
            return NULL;
    return layout;
}

/* `doubt` is set for a table whose rows should become dead letters. */
static bool is_taken(const struct relations *relations, const struct pgoutput *message, uint32_t xid,
                     bool *taken, const char **doubt, struct error *err)
{
    struct pg *pg = relations->pg;
    scoped_struct(arena) arena = arena_new();
    struct logged_table table = { .oid = message->relation, .xid = xid };
    table.schema = encoding_read_name(pg, arena, message->schema, err);
    table.name = table.schema ? encoding_read_name(pg, arena, message->name, err) : NULL;
    table.layout = table.name ? read_layout(pg, arena, *message, err) : NULL;
    enum kinship kinship = KINSHIP_NONE;
    if (!table.layout || !find_kinship(relations, &table, &kinship, err))
        return false;

    *taken = kinship != KINSHIP_NONE;
    if (kinship == KINSHIP_FORMER)
        log_info("table %s.%s has been dropped or detached, and is taken for a child of the outbox's",
                 table.schema, table.name);
    if (kinship == KINSHIP_DOUBTFUL)
        *doubt = arena_format(relations->arena,
                              "table %s.%s has been dropped or detached, and may or may not have been a "
                              "child of the outbox's",
                              table.schema, table.name);
    return true;
}

bool relations_learn(struct relations *relations, const struct pgoutput *message, uint32_t xid,
                     struct error *err)
{
    struct relation *relation = relations_find(relations, message->relation);
    if (!relation) {
        relation = arena_array(relations->arena, struct relation, 1);
        relation->oid = message->relation;
        HASH_ADD(hh, relations->first, oid, sizeof relation->oid, relation);
    }
    /* The server introduces a table again after every vacuum. */
    if (is_unchanged(relation->layout, *message))
        return true;

    bool taken = relation->layout != NULL;
    const char *doubt = taken ? relation->layout->doubt : NULL;
    if (!taken && !is_taken(relations, message, xid, &taken, &doubt, err))
        return false;
    if (!taken)
        return true;
    relation->layout = read_layout(relations->pg, relations->arena, *message, err);
    if (!relation->layout)
        return false;
    relation->layout->doubt = doubt;
    relation->values = arena_array(relations->arena, struct slice, message->count);
    return true;
}
