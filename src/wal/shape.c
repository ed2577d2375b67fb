#include "wal/shape.h"

#include "source/sample.h"

/* mapping.c undoes the built-in casts to text that differ from the text form; a user's own it does not. */
static const char fields_sql[] =
    "SELECT a.attname, a.atttypid, base.oid, format_type(a.atttypid, -1), "
    "       format_type(a.atttypid, a.atttypmod), "
    "       coalesce(' COLLATE ' || nullif(a.attcollation, 0)::regcollation, ''), "
    "       CASE WHEN a.attgenerated <> '' THEN pg_get_expr(d.adbin, d.adrelid) END, "
    "       CASE WHEN a.atthasmissing "
    "            THEN convert_to((a.attmissingval::text::text[])[1], getdatabaseencoding()) END, "
    "       a.attgenerated = '' AND NOT EXISTS (SELECT FROM pg_cast WHERE castsource = base.oid "
    "           AND casttarget = 'text'::regtype AND castfunc >= 16384) "
    "FROM pg_attribute a LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum), "
    "LATERAL (WITH RECURSIVE under AS (SELECT oid, typbasetype FROM pg_type WHERE oid = a.atttypid "
    "             UNION SELECT t.oid, t.typbasetype FROM pg_type t JOIN under ON t.oid = under.typbasetype) "
    "         SELECT oid FROM under WHERE typbasetype = 0) AS base "
    "WHERE a.attrelid = $1::regclass AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum";

static bool read_fields(struct pg *pg, struct shape *shape, struct error *err)
{
    const struct table *table = shape->mapping->table;
    PGresult *rows = pg_query(pg, fields_sql, PARAMS(param_text(table->sql)), err);
    if (!rows)
        return false;
    result_keep(shape->arena, rows);
    shape->count = table->columns.count;
    shape->fields = arena_array(shape->arena, struct field, shape->count);
    for (int row = 0; row < (int)shape->count; row++) {
        const struct column *column = table->columns.items[row];
        if (PQntuples(rows) != (int)shape->count || strcmp(column->name, result_text(rows, row, 0)) != 0)
            return error_set(err, FAULT_OUTAGE, "the table was altered while it was being looked at");
        shape->fields[row] = (struct field){
            .column = column,
            .type = (Oid)result_int(rows, row, 1),
            .base_type = (Oid)result_int(rows, row, 2),
            .type_sql = result_text(rows, row, 3),
            .sized_type_sql = result_text(rows, row, 4),
            .collation = result_text(rows, row, 5),
            .generation = result_text(rows, row, 6),
            .missing = result_bytes(rows, row, 7),
            .is_plain = result_bool(rows, row, 8),
        };
    }
    return true;
}

static void mark_used(struct shape *shape)
{
    array_foreach(field, shape->fields, shape->count) {
        field->is_used |= mapping_may_use(shape->mapping, field->column);
        if (field->is_used && field->generation)
            array_foreach(input, shape->fields, shape->count)
                input->is_used |= strstr(field->generation, input->column->name) ||
                                  strstr(field->generation, input->column->sql);
    }
}

struct shape *shape_new(struct pg *pg, const struct outbox_config *config, struct error *err)
{
    struct arena *arena = arena_new();
    scoped_struct(shape) shape = arena_array(arena, struct shape, 1);
    *shape = (struct shape){ .arena = arena, .mapping = mapping_new(pg, arena, config, err) };
    if (!shape->mapping || !sample_check(pg, shape->mapping, err) || !read_fields(pg, shape, err))
        return NULL;
    mark_used(shape);
    return take(shape);
}

void shape_free(struct shape *shape)
{
    if (shape)
        arena_free(shape->arena);
}

static int index_of(const struct layout *layout, const char *name)
{
    for (size_t i = 0; i < layout->count; i++)
        if (strcmp(layout->columns[i].name, name) == 0)
            return (int)i;
    return ABSENT;
}

static bool has_type(const struct field *field, Oid type)
{
    return type == field->type || type == field->base_type;
}

/* A column that a row lacks is either younger than the row, or had another name or was generated then. */
static bool is_younger(const struct shape *shape, const struct fit *fit, size_t field)
{
    for (size_t later = field + 1; later < shape->count; later++)
        if (fit->indexes[later] != ABSENT)
            return false;
    array_foreach(column, fit->layout->columns, fit->layout->count)
        if (has_type(&shape->fields[field], column->type) &&
            !table_column(shape->mapping->table, column->name))
            return false;
    return true;
}

static void compare(const struct shape *shape, struct fit *fit, size_t index, struct arena *arena)
{
    const struct field *field = &shape->fields[index];
    const char *change = NULL;
    if (fit->indexes[index] == ABSENT) {
        fit->is_exact = false;
        change = is_younger(shape, fit, index) ? NULL : "may have been renamed";
    } else if (!has_type(field, fit->layout->columns[fit->indexes[index]].type)) {
        fit->is_exact = false;
        fit->is_retyped |= field->is_used;
        /* A cast of the text form would turn bytes into their hex digits, or read escapes into text. */
        if (field->base_type == TYPE_BYTEA || fit->layout->columns[fit->indexes[index]].type == TYPE_BYTEA)
            change = "has changed to or from bytea";
    }
    if (change && field->is_used)
        fit->misfit =
            arena_format(arena, "column %s %s since the row was written", field->column->name, change);
}

struct fit shape_fit(const struct shape *shape, const struct layout *layout, struct arena *arena)
{
    struct fit fit = { layout, arena_array(arena, int, shape->count), .is_exact = true };
    size_t found = 0;
    for (size_t i = 0; i < shape->count; i++) {
        fit.indexes[i] = index_of(layout, shape->fields[i].column->name);
        found += fit.indexes[i] != ABSENT;
    }
    for (size_t i = 0; i < shape->count; i++)
        if (!shape->fields[i].generation)
            compare(shape, &fit, i, arena);
    fit.is_exact &= found == layout->count;
    fit.misfit = layout->doubt ?: fit.misfit;
    return fit;
}
