#include "inspect/draft.h"

#include <inttypes.h>

#include "config/config.h"
#include "inspect/layouts.h"
#include "inspect/scalars.h"
#include "source/zone.h"

enum {
    SAMPLE_ROWS = 10000,
    MOST_STATES = 8,
};

struct draft {
    FILE *out;
    struct pg *pg;
    struct arena *arena;
    const struct table *table;
};

static bool is_called(const struct column *column, const char *word)
{
    return strcasestr(column->name, word) != NULL;
}

static void list_columns(const struct draft *d)
{
    yaml_comment(d->out, "This layout is not a well-known one. Its columns:");
    array_foreach(column, d->table->columns.items, d->table->columns.count)
        yaml_comment(d->out, "  %s %s%s", (*column)->name, (*column)->type_name,
                     (*column)->not_null ? " NOT NULL" : "");
}

/* The one column that passes the test, or NULL if there are none or several. */
static const struct column *sole_column(const struct table *table, bool (*test)(const struct column *))
{
    const struct column *found = NULL;
    array_foreach(column, table->columns.items, table->columns.count) {
        if (found && test(*column))
            return NULL;
        found = test(*column) ? *column : found;
    }
    return found;
}

static bool counts_up(const struct column *column)
{
    return column->counts_up;
}

static bool defaults_to_now(const struct column *column)
{
    const char *sql = column->default_sql ?: "";
    return type_is_time(column->type) && !strpbrk(sql, "+-") &&
           (strstr(sql, "now()") || strstr(sql, "CURRENT_TIMESTAMP") || strstr(sql, "_timestamp()"));
}

static void draft_order(const struct draft *d)
{
    struct columns key = d->table->primary_key;
    const struct column *column = sole_column(d->table, counts_up) ?: sole_column(d->table, defaults_to_now);
    if (key.count == 1 && type_is_integer(key.items[0]->type) && !key.items[0]->uneven_sequence)
        column = key.items[0];
    yaml_comment(d->out, column ? "Rows are sent in this order."
                                : "The column that tells in which order rows were written.");
    fprintf(d->out, "order_by: %s\n",
            column ? yaml_scalar(d->arena, strchr(column->name, ',') ? column->sql : column->name) : BLANK);
}

/* "'a' in 3, 'b' in 1", or NULL if the rows cannot be read, or have too many values for a state. */
static const char *tally(const struct draft *d, const char *value)
{
    struct error unimportant;
    const char *sql =
        arena_format(d->arena,
                     "SELECT left(value, 40), count(*) FROM (SELECT %s AS value FROM %s LIMIT %d) AS sample "
                     "GROUP BY value ORDER BY value LIMIT %d",
                     value, d->table->sql, SAMPLE_ROWS, MOST_STATES + 1);
    pg_begin(d->pg);
    scoped(PGresult) values = pg_query(d->pg, sql, NULL, &unimportant);
    pg_rollback(d->pg);
    const char *seen = NULL;
    for (int row = 0; values && PQntuples(values) <= MOST_STATES && row < PQntuples(values); row++)
        seen = arena_format(d->arena, "%s%s%s in %" PRId64, seen ?: "", seen ? ", " : "",
                            result_text(values, row, 0), result_int(values, row, 1));
    return seen;
}

static bool tells_of_failure(const struct column *column)
{
    static const char *const words[] = { "fail", "dead_", "abandon", "error", "poison", "reject" };
    array_foreach(word, words, LENGTH(words))
        if (is_called(column, *word))
            return true;
    return strcasecmp(column->name, "dead") == 0 || strcasecmp(column->name, "deadAt") == 0;
}

static bool is_state(const struct column *column)
{
    return is_called(column, "status") || is_called(column, "state");
}

static void suggest_state(const struct draft *d, const struct column *column)
{
    if (tells_of_failure(column))
        return;
    /* YAML would take a leading quote for its own. */
    const char *name = column->as_typed;
    const char *value = arena_format(d->arena, "quote_nullable(%s::text)", name);
    if (type_is_time(column->type) && !column_is_set_on_insert(column)) {
        yaml_comment(d->out, "  %1$s IS NULL, with sent: %1$s = now()", name);
        value = arena_format(d->arena, "CASE WHEN %s IS NULL THEN 'NULL' ELSE 'set' END", name);
    } else if (column->type == TYPE_BOOL) {
        yaml_comment(d->out, "  %1$s IS NOT TRUE, with sent: %1$s = true", name);
    } else if (is_state(column)) {
        yaml_comment(d->out, "  %1$s = %2$s, with sent: %1$s = ...", name, column->default_sql ?: "...");
    } else {
        return;
    }
    const char *seen = tally(d, value);
    if (seen)
        yaml_comment(d->out, "    (of the rows sampled: %s)", seen);
}

/* A value such as 'FAILED' that its enum or a constraint allows, or that a row has; or NULL. */
static const char *failed_state(const struct draft *d, const struct column *column)
{
    struct error unimportant;
    const char *sql = arena_format(
        d->arena,
        "WITH a AS (SELECT * FROM pg_attribute WHERE attrelid = $1 AND attname = $2) "
        "SELECT quote_literal(value) FROM (SELECT enumlabel::text FROM a JOIN pg_enum ON enumtypid = "
        "atttypid "
        "    UNION SELECT (regexp_matches(pg_get_constraintdef(oid), $$'(\\w+)'$$, 'g'))[1] "
        "        FROM a JOIN pg_constraint ON conrelid = attrelid AND conkey = ARRAY[attnum] "
        "    UNION (SELECT %s::text FROM %s LIMIT %d)) AS known (value) "
        "WHERE value ~* '^(fail|dead|error|abandon|poison|reject)\\w{0,20}$' ORDER BY value LIMIT 1",
        column->sql, d->table->sql, SAMPLE_ROWS);
    pg_begin(d->pg);
    scoped(PGresult) values =
        pg_query(d->pg, sql, PARAMS(d->table->oid, param_text(column->name)), &unimportant);
    pg_rollback(d->pg);
    return values && PQntuples(values) > 0 ? arena_copy(d->arena, result_bytes(values, 0, 0)).data : NULL;
}

static const char *mark_of_failure(const struct draft *d, const struct column *column)
{
    if (!tells_of_failure(column))
        return is_state(column) ? failed_state(d, column) : NULL;
    if (column->type == TYPE_TEXT || column->type == TYPE_VARCHAR)
        return "$error";
    return type_is_time(column->type) ? "now()" : column->type == TYPE_BOOL ? "true" : NULL;
}

static void draft_dead(const struct draft *d)
{
    const char *marks = NULL;
    array_foreach(column, d->table->columns.items, d->table->columns.count) {
        const char *mark = mark_of_failure(d, *column);
        if (mark)
            marks = arena_format(d->arena, "%s%s%s = %s", marks ?: "", marks ? ", " : "", (*column)->as_typed,
                                 mark);
    }
    if (!marks)
        return;
    yaml_comment(d->out, "The same for a row that is dead-lettered. It too must end `pending`. Perhaps:");
    yaml_comment(d->out, "  %s", marks);
    fputs("dead: " BLANK "\n", d->out);
}

static void draft_state(const struct draft *d)
{
    yaml_comment(
        d->out,
        "The SQL condition for rows to send. Only the application knows what its columns mean. Perhaps:");
    array_foreach(column, d->table->columns.items, d->table->columns.count)
        suggest_state(d, *column);
    yaml_comment(d->out, "  true, with sent: delete");
    yaml_comment(d->out, "SQL that starts with a quote goes on the next line, after >-");
    fputs("pending: " BLANK "\n"
          "# What happens to a row once Kafka has it: an SQL SET list, or delete.\n"
          "sent: " BLANK "\n",
          d->out);
    draft_dead(d);
    if (d->table->primary_key.count != 1 || !d->table->primary_key.items[0]->counts_up)
        return;
    yaml_comment(d->out,
                 "If rows turn pending only by being inserted, this keeps polls quick during a long dump:");
    yaml_comment(d->out, "insert_only: true");
    yaml_comment(d->out,
                 "If rows must stay as they are, write these in place of order_by, pending and sent:");
    yaml_comment(d->out, "source: cursor");
    yaml_comment(d->out, "cursor: {start: beginning}");
}

static void offer(const struct draft *d, const char *key, const char *const *words)
{
    array_foreach(column, d->table->columns.items, d->table->columns.count)
        for (const char *const *word = words; *word; word++)
            if (is_called(*column, *word)) {
                yaml_comment(d->out, "%s: %s", key, yaml_scalar(d->arena, (*column)->name));
                break;
            }
}

static void draft_record(const struct draft *d)
{
    yaml_comment(d->out, "The topic's name. For a topic by row, write topic_from and a value instead.");
    offer(d, "topic_from", (const char *[]){ "topic", "destination", NULL });
    fputs("topic: " BLANK "\n", d->out);

    yaml_comment(
        d->out,
        "Records keep their order only within a key: a column, or SQL such as payload::json ->> 'orderId'.");
    offer(d, "key", (const char *[]){ "key", "aggregateid", "aggregate_id", NULL });

    yaml_comment(d->out, "The record's body: a column, or SQL over the row.");
    fprintf(d->out, "payload: %s\n", table_column(d->table, "payload") ? "payload" : BLANK);
    offer(d, "headers_from", (const char *[]){ "headers", "metadata", NULL });
}

static void offer_time_zone(const struct draft *d)
{
    bool has_zoneless = false;
    array_foreach(column, d->table->columns.items, d->table->columns.count)
        has_zoneless |= type_is_zoneless((*column)->type);
    struct error unimportant;
    const char *zone = NULL;
    pg_begin(d->pg);
    if (has_zoneless && zone_of_database(d->pg, d->arena, &zone, &unimportant) && zone) {
        yaml_comment(d->out, "SQL on the columns that have no zone needs to know theirs: this, or UTC.");
        yaml_comment(d->out, "time_zone: %s", zone);
    }
    pg_rollback(d->pg);
}

void draft_outbox(FILE *out, struct pg *pg, const struct table *table)
{
    if (strcmp(table->sql, SCHEMA_OUTBOX) == 0) {
        yaml_comment(out, "This is outboxd's own table, which needs no other key.");
        return;
    }
    scoped_struct(arena) arena = arena_new();
    struct draft draft = { out, pg, arena, table };
    const struct layout *layout = layout_of(pg, table);
    if (layout) {
        fprintf(out, "# This is %s. There is more in conf/%s.\n%s", layout->name, layout->example,
                layout->yaml);
    } else {
        list_columns(&draft);
        draft_order(&draft);
        draft_state(&draft);
        draft_record(&draft);
    }
    offer_time_zone(&draft);
}
