#include "poll/cleanup.h"

#include <inttypes.h>
#include <sys/param.h>

#include "config/sql.h"
#include "observe/log.h"
#include "source/mapping.h"
#include "source/neighbours.h"
#include "source/zone.h"

enum {
    BATCH_ROWS = 1000,
    WINDOW_PAGES = 256,
    LARGE_TABLE_PAGES = 12800,
    PAUSE_PER_FRUITLESS_WORK = 100,
};

/* A pass follows an index on the column. Without one, it walks the table a window of pages at a time. */
struct cleanup {
    struct pg *pg;
    const struct outbox_config *outbox;
    const struct table *table;
    const struct column *column;
    const char *due; /* the condition */
    bool advised;

    bool in_pass;
    bool indexed;
    struct extent extent;
    int64_t page;
    usec_t fruitless; /* time that this pass has spent on finding nothing */
};

const char cleanup_unindexed_sql[] = LEAF_NAMES_SQL
    "AND NOT EXISTS (SELECT FROM pg_index i JOIN pg_class x ON x.oid = i.indexrelid "
    "  JOIN pg_am m ON m.oid = x.relam "
    "  JOIN pg_attribute a ON (a.attrelid, a.attnum) = (i.indrelid, i.indkey[0]) "
    "  WHERE i.indrelid = c.oid AND a.attname::text = $2 AND i.indisvalid AND m.amname = 'btree' "
    "  AND (i.indpred IS NULL OR "
    "       pg_get_expr(i.indpred, i.indrelid) = format('(%I IS NOT NULL)', a.attname))) "
    "ORDER BY 1";

const struct column *cleanup_column(const struct table *table, struct arena *arena,
                                    const struct outbox_config *outbox, struct error *err)
{
    struct setting name = outbox->cleanup.column;
    struct columns found;
    if (!table_find_columns(table, arena, (struct names){ &name.text, 1, name.where }, &found, err))
        return NULL;
    const struct column *column = found.items[0];
    /* Were a number's unit guessed wrongly, every row would look old. */
    if (!type_is_time(column->type))
        error_set(err, FAULT_OUTBOX, "%s: %s is of type %s, which is no timestamp", name.where, column->sql,
                  column->type_name);
    else if (column_is_set_on_insert(column) && sql_may_change_by_itself(outbox->pending.text))
        error_set(err, FAULT_OUTBOX,
                  "%s: unsent rows have %s too, so one that `pending` will select later could be deleted",
                  name.where, column->sql);
    else
        return column;
    error_hint(err, "name a column that is NULL until `sent` sets it to now()");
    return NULL;
}

static void *prepare(struct pg *pg, struct arena *arena, const struct outbox_config *outbox,
                     struct error *err)
{
    const struct table *table = table_describe(pg, arena, outbox->table.text, err);
    const struct column *column = table ? cleanup_column(table, arena, outbox, err) : NULL;
    struct neighbours neighbours;
    if (!column || !zone_check(pg, table, outbox, err) ||
        !neighbours_find(pg, arena, outbox, table, &neighbours, err))
        return NULL;

    struct cleanup *cleanup = arena_array(arena, struct cleanup, 1);
    *cleanup = (struct cleanup){ .pg = pg, .outbox = outbox, .table = table, .column = column };
    cleanup->due =
        arena_format(arena, "%s < now() - %" PRId64 MICROSECONDS_SQL " AND ((%s) OR %s) IS NOT TRUE",
                     column->sql, outbox->cleanup.after, sql_fragment(arena, outbox->pending.text),
                     neighbours_select(arena, neighbours));
    return cleanup;
}

static void advise(struct cleanup *cleanup, const PGresult *unindexed)
{
    if (cleanup->advised || cleanup->indexed || cleanup->extent.pages < LARGE_TABLE_PAGES)
        return;
    scoped(char) hint = text_format(CLEANUP_INDEX, result_text(unindexed, 0, 0), cleanup->column->sql);
    log_line(LEVEL_INFO, hint, "cleanup has to read the whole table, which an index would spare it");
    cleanup->advised = true;
}

static bool begin_pass(struct cleanup *cleanup, struct error *err)
{
    scoped(PGresult) unindexed =
        pg_query(cleanup->pg, cleanup_unindexed_sql,
                 PARAMS(param_text(cleanup->table->sql), param_text(cleanup->column->name)), err);
    if (!unindexed || !table_extent(cleanup->pg, cleanup->table, &cleanup->extent, err))
        return false;
    cleanup->indexed = PQntuples(unindexed) == 0;
    cleanup->in_pass = true;
    cleanup->page = cleanup->fruitless = 0;
    advise(cleanup, unindexed);
    return true;
}

/* A range of pages applies to every partition at once. */
static int64_t window_pages(const struct cleanup *cleanup)
{
    return MAX(WINDOW_PAGES / MAX(cleanup->extent.partitions, 1), 1);
}

/* Locking checks the condition again on the row's latest version, so a row just made pending stays. */
static bool delete_batch(struct cleanup *cleanup, uint64_t *deleted, struct error *err)
{
    scoped(char) reach = cleanup->indexed
                             ? text_format("ORDER BY %s", cleanup->column->sql)
                             : text_format("AND ctid >= '(%" PRId64 ",0)' AND ctid < '(%" PRId64 ",0)'",
                                           cleanup->page, cleanup->page + window_pages(cleanup));
    scoped(char) sql = text_format(
        "WITH " ROWS
        " (row_tableoid, row_ctid) AS (SELECT tableoid, ctid FROM %1$s AS %2$s WHERE %3$s %4$s LIMIT %5$d "
        "  FOR UPDATE SKIP LOCKED) "
        "DELETE FROM %1$s WHERE ctid = ANY(ARRAY(SELECT row_ctid FROM " ROWS ")) "
        "  AND ((tableoid, ctid) IN (SELECT row_tableoid, row_ctid FROM " ROWS ")) IS TRUE",
        cleanup->table->sql, cleanup->table->alias, cleanup->due, reach, BATCH_ROWS);
    scoped(PGresult) result = pg_query(cleanup->pg, sql, NULL, err);
    if (result)
        *deleted = strtoull(PQcmdTuples(result), NULL, 10);
    return result != NULL;
}

/* A row outstays `after` by about a tenth at most, unless looking is so costly that it must be rarer. */
static usec_t pause_between_passes(const struct cleanup *cleanup)
{
    usec_t usual = MIN(cleanup->outbox->cleanup.after / 10, cleanup->indexed ? MINUTE : HOUR);
    return MAX(MAX(usual, SECOND), MIN(PAUSE_PER_FRUITLESS_WORK * cleanup->fruitless, HOUR));
}

static bool step(void *prepared, struct status *status, usec_t *pause, struct error *err)
{
    struct cleanup *cleanup = prepared;
    uint64_t deleted = 0;
    pg_begin(cleanup->pg);
    bool begun = cleanup->in_pass || begin_pass(cleanup, err);
    usec_t started = clock_now();
    if (!begun || !delete_batch(cleanup, &deleted, err) || !pg_commit(cleanup->pg, err)) {
        pg_rollback(cleanup->pg);
        return false;
    }
    status->cleaned += deleted;
    /* Half of the time is left to others, and to the standbys that must replay this. */
    *pause = clock_now() - started;
    cleanup->fruitless += deleted == 0 ? *pause : 0;
    if (deleted == BATCH_ROWS)
        return true;

    cleanup->page += window_pages(cleanup);
    cleanup->in_pass = !cleanup->indexed && cleanup->page < cleanup->extent.longest;
    if (!cleanup->in_pass)
        *pause = pause_between_passes(cleanup);
    return true;
}

struct task *cleanup_task_new(const struct outbox_config *outbox)
{
    static const struct periodic_work work = { "cleanup", "cleaning up", prepare, step };
    return periodic_task_new(&work, outbox);
}
