#include "source/backlog.h"

#include <sys/param.h>

#include "source/mapping.h"
#include "source/refs.h"

enum {
    SAMPLED_PAGES = 500,
    ROWS_MISSED_BY_CHANCE = 300, /* in a sample: a few pages' worth */
    PAUSE_PER_WORK = 50,
};

struct measurer {
    struct pg *pg;
    const struct outbox_config *outbox;
    const struct table *table;
    const char *pending;      /* in brackets */
    const char *pending_rows; /* FROM and WHERE */
    const char *order;        /* the whole clause, or empty */
    const char *counter;      /* the order's one column, if that is an integer */
    const char *written_at;   /* SQL for a row's time in milliseconds since 1970, or NULL */
    struct row_ref first;
    usec_t first_seen;
};

/* A column that `pending` mentions tells when the row became due, which is better than when it was written.
 */
static const char stamped_column_sql[] =
    "SELECT a.attname::text FROM pg_attribute a JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, "
    "a.attnum), "
    "  pg_get_expr(d.adbin, d.adrelid) AS expression "
    "WHERE a.attrelid = $1::regclass AND a.atttypid IN ('timestamp'::regtype, 'timestamptz'::regtype) "
    "  AND expression ~* 'now\\(\\)|(current_|local|clock_|statement_|transaction_)timestamp' "
    "  AND expression !~ '[-+]' ORDER BY strpos($2, a.attname) = 0, a.attnum LIMIT 1";

static bool choose_time(struct measurer *measurer, struct arena *arena, const struct mapping *mapping,
                        struct columns order, struct error *err)
{
    const struct part *timestamp = mapping_part(mapping, ROLE_TIMESTAMP);
    if (timestamp && !measurer->outbox->timestamp.constant) {
        measurer->written_at = timestamp->sql;
        return true;
    }
    scoped(PGresult) stamped =
        pg_query(measurer->pg, stamped_column_sql,
                 PARAMS(param_text(measurer->table->sql), param_text(measurer->pending)), err);
    if (!stamped)
        return false;
    const struct column *column =
        PQntuples(stamped) ? table_column(measurer->table, result_text(stamped, 0, 0)) : NULL;
    for (size_t i = order.count; i-- > 0;)
        if (type_is_time(order.items[i]->type))
            column = order.items[i];
    if (column)
        measurer->written_at = arena_format(arena, "extract(epoch FROM %s::timestamptz) * 1000", column->sql);
    return true;
}

static void *prepare(struct pg *pg, struct arena *arena, const struct outbox_config *outbox,
                     struct error *err)
{
    struct measurer *measurer = arena_array(arena, struct measurer, 1);
    *measurer = (struct measurer){ .pg = pg, .outbox = outbox, .order = "" };
    /* Only what is needed here: an outbox that a wrong value has stopped is the one whose backlog matters. */
    struct outbox_config needed = { .table = outbox->table,
                                    .id = outbox->id,
                                    .time_zone.text = outbox->time_zone.text ?: "UTC",
                                    .timestamp = outbox->timestamp };
    const struct mapping *mapping = mapping_new(pg, arena, &needed, err);
    if (!mapping)
        return NULL;
    const struct table *table = measurer->table = mapping->table;
    measurer->pending = arena_format(arena, "(%s)", sql_fragment(arena, outbox->pending.text));
    measurer->pending_rows =
        arena_format(arena, "FROM %s AS %s WHERE %s", table->sql, table->alias, measurer->pending);

    /* The claim's order, so that the claim's index serves. */
    struct columns order = mapping->id;
    if (outbox->order_by.count > 0 && !table_find_columns(table, arena, outbox->order_by, &order, err))
        return NULL;
    const char *columns = columns_sql(arena, order, arena_format(arena, "%s.", table->alias));
    if (order.count == 1 && type_is_integer(order.items[0]->type))
        measurer->counter = columns;
    if (measurer->counter || outbox->order_by.count > 0)
        measurer->order = arena_format(arena, "ORDER BY %s", columns);
    return choose_time(measurer, arena, mapping, order, err) ? measurer : NULL;
}

/* Leaves `number` alone if there is no row, or NULL. */
static bool ask(struct measurer *measurer, const char *sql, const struct param *params, int64_t *number,
                struct error *err)
{
    scoped(PGresult) result = pg_try(measurer->pg, sql, params, err);
    if (result && PQntuples(result) > 0 && !PQgetisnull(result, 0, 0))
        *number = result_int(result, 0, 0);
    return result != NULL;
}

/*
 * The planner's statistics are no help, since a backlog is what has happened since they were taken. A sample
 * of pages is coarse in a large table; the span of the ids is exact unless they have gaps. So the span is
 * believed if the sample bears it out.
 */
static bool estimate_rows(struct measurer *measurer, struct arena *arena, int64_t *rows, struct error *err)
{
    struct extent extent;
    if (!table_extent(measurer->pg, measurer->table, &extent, err))
        return false;
    double scale = MAX((double)extent.pages / SAMPLED_PAGES, 1);
    int64_t sampled = 0;
    const char *sample_sql =
        arena_format(arena, "SELECT count(*) FROM %s AS %s TABLESAMPLE SYSTEM (%g) REPEATABLE (0) WHERE %s",
                     measurer->table->sql, measurer->table->alias, 100 / scale, measurer->pending);
    if (!ask(measurer, sample_sql, NULL, &sampled, err))
        return false;
    *rows = MAX((int64_t)((double)sampled * scale), *rows);
    if (!measurer->counter || scale == 1)
        return true;

    int64_t span = INT64_MAX;
    const char *span_sql =
        arena_format(arena,
                     "SELECT least(%4$d + (SELECT %1$s %2$s %3$s DESC LIMIT 1)::numeric - "
                     "(SELECT %1$s %2$s %3$s OFFSET %4$d - 1 LIMIT 1), 1e18)::int8",
                     measurer->counter, measurer->pending_rows, measurer->order, BACKLOG_EXACT_UP_TO);
    if (!ask(measurer, span_sql, NULL, &span, err))
        return false;
    double expected = (double)sampled * scale;
    if ((double)span > 0.75 * expected && (double)span < 1.25 * expected + ROWS_MISSED_BY_CHANCE * scale)
        *rows = span;
    return true;
}

static bool count_rows(struct measurer *measurer, struct arena *arena, struct backlog *backlog,
                       struct error *err)
{
    const char *sql = arena_format(arena, "SELECT count(*) FROM (SELECT %s %s LIMIT %d) AS backlog",
                                   measurer->pending_rows, measurer->order, BACKLOG_EXACT_UP_TO + 1);
    if (!ask(measurer, sql, NULL, &backlog->rows, err))
        return false;
    backlog->estimated = backlog->rows > BACKLOG_EXACT_UP_TO;
    return !backlog->estimated || estimate_rows(measurer, arena, &backlog->rows, err);
}

/* Leaves `age` alone if the row's time is NULL, or cannot be computed. */
static bool read_age(struct measurer *measurer, struct arena *arena, usec_t *age, struct error *err)
{
    const char *sql =
        arena_format(arena,
                     "SELECT ((extract(epoch FROM clock_timestamp()) * 1000 - (%s)::numeric) * 1000)::int8 "
                     "FROM %s AS %s WHERE tableoid = $1 AND ctid = $2",
                     measurer->written_at, measurer->table->sql, measurer->table->alias);
    usec_t told = INT64_MIN;
    if (!ask(measurer, sql,
             PARAMS({ TYPE_OID, ref_tableoid(&measurer->first) }, { TYPE_TID, ref_ctid(&measurer->first) }),
             &told, err))
        return err->kind != FAULT_OUTAGE;
    /* A time in the future, as from a column in local time, tells nothing. */
    *age = MAX(*age, told < -SECOND ? -1 : MAX(told, 0));
    return true;
}

static bool age_first_row(struct measurer *measurer, struct arena *arena, usec_t *age, struct error *err)
{
    const char *sql =
        arena_format(arena, "SELECT " REF_SELECT " %s %s LIMIT 1", measurer->pending_rows, measurer->order);
    scoped(PGresult) found = pg_query(measurer->pg, sql, NULL, err);
    if (!found)
        return false;
    if (PQntuples(found) == 0) {
        measurer->first = (struct row_ref){ 0 };
        *age = 0;
        return true;
    }
    struct row_ref first = ref_read(found, 0);
    if (!slice_equal(row_ref_bytes(&first), row_ref_bytes(&measurer->first)))
        measurer->first_seen = clock_now();
    measurer->first = first;
    return !measurer->written_at || read_age(measurer, arena, age, err);
}

static bool measure(struct measurer *measurer, struct backlog *backlog, struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    *backlog = BACKLOG_UNKNOWN;
    pg_begin(measurer->pg);
    bool measured = count_rows(measurer, arena, backlog, err) &&
                    age_first_row(measurer, arena, &backlog->oldest_age, err);
    pg_rollback(measurer->pg);
    return measured;
}

bool backlog_measure(struct pg *pg, const struct outbox_config *outbox, struct backlog *backlog,
                     struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    pg_begin(pg);
    struct measurer *measurer = prepare(pg, arena, outbox, err);
    pg_rollback(pg);
    return measurer && measure(measurer, backlog, err);
}

usec_t backlog_pause(usec_t started)
{
    return MIN(MAX(BACKLOG_INTERVAL, PAUSE_PER_WORK * (clock_now() - started)), MINUTE);
}

static bool step(void *prepared, struct status *status, usec_t *pause, struct error *err)
{
    struct measurer *measurer = prepared;
    usec_t started = clock_now();
    status->has_backlog = measure(measurer, &status->backlog, err);
    if (status->backlog.rows >= 0 && status->backlog.oldest_age < 0)
        status->backlog.oldest_age = clock_now() - measurer->first_seen;
    *pause = backlog_pause(started);
    return status->has_backlog;
}

struct task *backlog_task_new(const struct outbox_config *outbox)
{
    static const struct periodic_work work = { "backlog", "measuring the backlog", prepare, step };
    return periodic_task_new(&work, outbox);
}
