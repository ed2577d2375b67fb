#include "postgres/table.h"

#include <ctype.h>

#include "config/tenants.h"

#define RELATIONS_SQL                                                                            \
    "SELECT c.oid, c.relname, format('%I.%I', n.nspname, c.relname), c.relkind IN ('r', 'p'), "  \
    "       has_schema_privilege(n.oid, 'USAGE') AND has_any_column_privilege(c.oid, 'SELECT') " \
    "FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace "

/* $2 and $3 are its parts without their quotes. Each branch can use an index, of a catalog that may be huge.
 */
static const char by_catalog_name_sql[] = RELATIONS_SQL
    "WHERE c.relname = $1::name AND c.relname::text = $1 AND pg_table_is_visible(c.oid) "
    "UNION SELECT found.* FROM ("
    "    SELECT left($1, dot - 1), substr($1, dot + 1) FROM generate_series(1, length($1)) AS dot "
    "    WHERE substr($1, dot, 1) = '.' UNION ALL SELECT $2, $3) AS parts (schema, name), LATERAL "
    "(" RELATIONS_SQL "    WHERE c.relname = name::name AND c.relnamespace = (SELECT oid FROM pg_namespace "
    "WHERE nspname = schema::name) "
    "      AND $1 IN (n.nspname || '.' || c.relname, format('%I.%I', n.nspname, c.relname)) OFFSET 0) AS "
    "found";

static const char by_sql_name_sql[] = RELATIONS_SQL "WHERE c.oid = to_regclass($1)";

static const char table_names_sql[] =
    "SELECT CASE WHEN pg_table_is_visible(c.oid) THEN c.relname::text ELSE n.nspname || '.' || c.relname END "
    "FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace "
    "WHERE c.relkind IN ('r', 'p') AND n.nspname !~ '^(pg_|information_schema$)' LIMIT 10000";

static const char columns_sql_text[] =
    "SELECT a.attname, coalesce(nullif(t.typbasetype, 0), t.oid), "
    "       a.attidentity <> '' OR pg_get_expr(d.adbin, d.adrelid) ^@ 'nextval(', "
    "       a.atttypmod IN (-1, 6) AND pg_get_expr(d.adbin, d.adrelid) ~* "
    "           '(now\\(\\)|current_timestamp|localtimestamp|transaction_timestamp\\(\\))(?!\\([0-5])', "
    "       a.attnotnull, format_type(a.atttypid, a.atttypmod), pg_get_expr(d.adbin, d.adrelid), "
    "       quote_ident(a.attname) "
    "FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid "
    "LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum) "
    "WHERE a.attrelid = $1 AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum";

/*
 * A column's sequence is one that it owns or that its default names. Hibernate and Entity Framework draw a
 * primary key themselves, from one that belongs to no column: the table's namesake if there is one.
 */
static const char uneven_sequences_sql[] =
    "WITH used AS NOT MATERIALIZED (SELECT objid AS sequence, refobjid AS owner, refobjsubid AS attnum FROM "
    "pg_depend "
    "        WHERE classid = 'pg_class'::regclass AND refclassid = classid AND deptype IN ('a', 'i') "
    "    UNION ALL SELECT refobjid, adrelid, adnum FROM pg_depend JOIN pg_attrdef d ON d.oid = objid "
    "        WHERE classid = 'pg_attrdef'::regclass AND refclassid = 'pg_class'::regclass), "
    "candidates AS (SELECT attnum, sequence, 0 AS doubt FROM used WHERE owner = $1 "
    "    UNION ALL SELECT attnum, s.oid, 2 - (lower(s.relname) IN (lower(t.relname) || '_seq', "
    "lower(t.relname) || '_id_seq'))::int "
    "    FROM pg_class t JOIN pg_constraint ON conrelid = t.oid AND contype = 'p' "
    "    JOIN pg_attribute ON attrelid = t.oid AND conkey = ARRAY[attnum] AND NOT atthasdef "
    "        AND attidentity = '' AND atttypid = ANY('{int2,int4,int8,numeric}'::regtype[]::oid[]) "
    "    JOIN LATERAL (SELECT oid, relname FROM pg_class WHERE relkind = 'S' AND relnamespace = "
    "t.relnamespace "
    "                  AND attnum > 0 OFFSET 0) AS s ON true "
    "    WHERE t.oid = $1 AND NOT EXISTS (SELECT FROM used WHERE sequence = s.oid) AND NOT EXISTS ("
    "        SELECT FROM pg_class other WHERE other.relnamespace = t.relnamespace AND other.oid <> t.oid "
    "           AND other.relname = regexp_replace(s.relname, '(_id)?_seq$', '', 'i')::name AND other.oid <> "
    "s.oid)) "
    "SELECT DISTINCT ON (attnum) attname::text, CASE WHEN doubt = 0 THEN 'comes' ELSE 'may come' END "
    "       || ' from the sequence ' || seqrelid::regclass || ', which has ' || flaw "
    "FROM candidates JOIN pg_attribute USING (attnum) JOIN pg_sequence ON seqrelid = sequence, "
    "LATERAL (SELECT CASE WHEN seqincrement <> 1 THEN 'INCREMENT ' || seqincrement "
    "    WHEN seqcache > 1 THEN 'CACHE ' || seqcache WHEN seqcycle AND seqmax < 2^32 THEN 'CYCLE' END) AS f "
    "(flaw) "
    "WHERE attrelid = $1 ORDER BY attnum, doubt, flaw";

static const char unique_keys_sql[] =
    "SELECT i.indisprimary, array_agg(a.attname::text ORDER BY k.position) "
    "FROM pg_index i CROSS JOIN unnest(i.indkey) WITH ORDINALITY k (attnum, position) "
    "LEFT JOIN pg_attribute a ON (a.attrelid, a.attnum) = (i.indrelid, k.attnum) "
    "WHERE i.indrelid = $1 AND i.indisunique AND i.indisvalid AND i.indpred IS NULL "
    "  AND k.position <= i.indnkeyatts "
    "GROUP BY i.indexrelid, i.indisprimary HAVING bool_and(a.attnotnull IS TRUE) ORDER BY i.indisprimary "
    "DESC";

static bool no_such_table(struct pg *pg, struct arena *arena, const char *name, struct error *err)
{
    scoped(PGresult) tables = pg_query(pg, table_names_sql, NULL, err);
    if (!tables)
        return false;
    const char **names = arena_array(arena, const char *, (size_t)PQntuples(tables));
    for (int row = 0; row < PQntuples(tables); row++)
        names[row] = result_text(tables, row, 0);

    error_set(err, FAULT_OUTBOX, "table \"%s\" does not exist in database \"%s\"", name, PQdb(pg->conn));
    const char *nearest = text_nearest(name, names, (size_t)PQntuples(tables), NULL);
    return nearest && error_hint(err, "did you mean \"%s\"?", nearest);
}

static PGresult *find_relation(struct pg *pg, struct arena *arena, const char *name, struct error *err)
{
    const char *const spellings[] = { by_catalog_name_sql, by_sql_name_sql };
    const char *schema = NULL;
    const char *table = NULL;
    table_name_split(arena, name, &schema, &table);
    array_foreach(sql, spellings, LENGTH(spellings)) {
        scoped(PGresult) found =
            pg_try(pg, *sql, PARAMS(param_text(name), param_text(schema), param_text(table)), err);
        if (!found && (err->kind == FAULT_OUTAGE || pg_error_is(err, SQLSTATE_NO_PRIVILEGE)))
            return NULL;
        if (found && PQntuples(found) > 0)
            return take(found);
    }
    no_such_table(pg, arena, name, err);
    return NULL;
}

static bool read_columns(struct pg *pg, struct arena *arena, struct table *table, struct error *err)
{
    PGresult *rows = pg_query(pg, columns_sql_text, PARAMS(table->oid), err);
    if (!rows)
        return false;
    result_keep(arena, rows);
    table->columns.items = arena_array(arena, const struct column *, (size_t)PQntuples(rows));
    for (int row = 0; row < PQntuples(rows); row++) {
        struct column *column = arena_array(arena, struct column, 1);
        *column = (struct column){
            .name = result_text(rows, row, 0),
            .sql = pg_quote_name(pg, arena, result_text(rows, row, 0)),
            .literal = pg_quote_text(pg, arena, result_text(rows, row, 0)),
            .type = (Oid)result_int(rows, row, 1),
            .counts_up = result_bool(rows, row, 2),
            .is_transaction_time = result_bool(rows, row, 3),
            .not_null = result_bool(rows, row, 4),
            .type_name = result_text(rows, row, 5),
            .default_sql = result_text(rows, row, 6),
            .as_typed = result_text(rows, row, 7),
        };
        table->columns.items[table->columns.count++] = column;
    }
    return true;
}

static bool read_uneven_sequences(struct pg *pg, struct arena *arena, struct table *table, struct error *err)
{
    /* Most databases have none, and the question that follows is slow to plan. */
    scoped(PGresult) any = pg_query(
        pg, "SELECT FROM pg_sequence WHERE seqincrement <> 1 OR seqcache > 1 OR seqcycle LIMIT 1", NULL, err);
    if (!any || PQntuples(any) == 0)
        return any != NULL;
    scoped(PGresult) rows = pg_query(pg, uneven_sequences_sql, PARAMS(table->oid), err);
    for (int row = 0; rows && row < PQntuples(rows); row++) {
        struct column *column = (struct column *)table_column(table, result_text(rows, row, 0));
        if (column && type_is_number(column->type) && result_text(rows, row, 1)) {
            column->uneven_sequence = arena_copy(arena, result_bytes(rows, row, 1)).data;
            column->counts_up = false;
        }
    }
    return rows != NULL;
}

static bool read_unique_keys(struct pg *pg, struct arena *arena, struct table *table, struct error *err)
{
    scoped(PGresult) rows = pg_query(pg, unique_keys_sql, PARAMS(table->oid), err);
    if (!rows)
        return false;
    table->unique_keys = arena_array(arena, struct columns, (size_t)PQntuples(rows));
    for (int row = 0; row < PQntuples(rows); row++) {
        struct columns *key = &table->unique_keys[table->unique_key_count++];
        struct slice *names = array_elements(arena, result_bytes(rows, row, 1), &key->count);
        key->items = arena_array(arena, const struct column *, key->count);
        for (size_t i = 0; i < key->count; i++)
            if (!(key->items[i] = table_column(table, arena_copy(arena, names[i]).data)))
                return error_set(err, FAULT_OUTAGE, "the table was altered while it was being looked at");
        if (result_bool(rows, row, 0))
            table->primary_key = *key;
    }
    return true;
}

struct table *table_locate(struct pg *pg, struct arena *arena, const char *name, struct error *err)
{
    PGresult *relation = find_relation(pg, arena, name, err);
    if (!relation)
        return NULL;
    result_keep(arena, relation);
    if (!result_bool(relation, 0, 3)) {
        error_set(err, FAULT_OUTBOX, "\"%s\" is not a table", name);
        error_hint(err, "name the table itself, and move a view's condition into `pending`");
        return NULL;
    }

    /* Or it would stand in for the application's table while a migration makes that anew. */
    if (!strchr(name, '.') && strcmp(result_text(relation, 0, 2), SCHEMA_OUTBOX) == 0) {
        error_set(err, FAULT_OUTBOX, "table \"%s\" does not exist, except in outboxd's own schema", name);
        error_hint(err, "if you mean that one, write \"" SCHEMA_OUTBOX "\"");
        return NULL;
    }

    struct table *table = arena_array(arena, struct table, 1);
    table->name = result_text(relation, 0, 1);
    table->sql = result_text(relation, 0, 2);
    table->alias = pg_quote_name(pg, arena, table->name);
    table->oid = (struct param){ TYPE_OID, result_bytes(relation, 0, 0) };
    table->is_readable = result_bool(relation, 0, 4);
    return table;
}

struct table *table_describe(struct pg *pg, struct arena *arena, const char *name, struct error *err)
{
    struct table *table = table_locate(pg, arena, name, err);
    bool is_read = table && read_columns(pg, arena, table, err) &&
                   read_uneven_sequences(pg, arena, table, err) && read_unique_keys(pg, arena, table, err);
    return is_read ? table : NULL;
}

const struct column *table_column(const struct table *table, const char *name)
{
    array_foreach(column, table->columns.items, table->columns.count)
        if (strcmp((*column)->name, name) == 0)
            return *column;
    return NULL;
}

bool table_lacks_column(const struct table *table, const char *name, struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    const char **names = arena_array(arena, const char *, table->columns.count);
    for (size_t i = 0; i < table->columns.count; i++)
        names[i] = table->columns.items[i]->name;

    error_set(err, FAULT_OUTBOX, "table \"%s\" has no column \"%s\"", table->name, name);
    bool close;
    const char *nearest = text_nearest(name, names, table->columns.count, &close);
    return nearest && error_hint(err, close ? "did you mean \"%s\"?" : "the nearest is \"%s\".", nearest);
}

static const struct column *column_as_sql_spells_it(const struct table *table, const char *name)
{
    scoped(char) folded = must(strdup(name));
    for (char *c = folded; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    array_foreach(column, table->columns.items, table->columns.count)
        if (strcmp((*column)->sql, name) == 0 || strcmp((*column)->name, folded) == 0)
            return *column;
    return NULL;
}

bool table_find_columns(const struct table *table, struct arena *arena, struct names names,
                        struct columns *found, struct error *err)
{
    *found = (struct columns){ .items = arena_array(arena, const struct column *, names.count) };
    array_foreach(name, names.items, names.count) {
        const struct column *column = table_column(table, *name) ?: column_as_sql_spells_it(table, *name);
        if (!column) {
            table_lacks_column(table, *name, err);
            return error_wrap(err, "%s", names.where);
        }
        found->items[found->count++] = column;
    }
    return true;
}

static bool includes_all(struct columns columns, struct columns wanted)
{
    array_foreach(sought, wanted.items, wanted.count) {
        bool included = false;
        array_foreach(column, columns.items, columns.count)
            included |= *column == *sought;
        if (!included)
            return false;
    }
    return true;
}

bool table_is_unique_on(const struct table *table, struct columns columns)
{
    array_foreach(key, table->unique_keys, table->unique_key_count)
        if (includes_all(columns, *key))
            return true;
    return false;
}

const struct column *table_likely_order(const struct table *table)
{
    const struct column *stamp = NULL;
    array_foreach(each, table->columns.items, table->columns.count) {
        const struct column *column = *each;
        if (column->counts_up)
            return column;
        bool tells_of_writing = column->is_transaction_time || strcasestr(column->name, "creat");
        if (type_is_time(column->type) && (tells_of_writing || (!stamp && column_is_set_on_insert(column))))
            stamp = stamp && strcasestr(stamp->name, "creat") ? stamp : column;
    }
    return stamp;
}

const char *columns_sql(struct arena *arena, struct columns columns, const char *prefix)
{
    const char *sql = "";
    array_foreach(column, columns.items, columns.count)
        sql = arena_format(arena, "%s%s%s%s", sql, *sql ? ", " : "", prefix, (*column)->sql);
    return sql;
}
