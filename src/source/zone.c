/*
 * PostgreSQL converts between times with and without a zone in silence, by the session's zone, and does not
 * say where. So this reads the SQL itself, one clause at a time. In doubt it finds that the zone matters.
 */
#include "source/zone.h"

#include <strings.h>

#include "source/tokens.h"

#define CLOCKS                                                                                        \
    "now current_timestamp clock_timestamp statement_timestamp transaction_timestamp localtimestamp " \
    "current_date to_timestamp age default timestamptz 'now' 'today' 'tomorrow' 'yesterday'"
/* Each turns its arguments into text, and never brings two of them together. */
#define PRINTERS \
    "json_build_object jsonb_build_object json_build_array jsonb_build_array concat concat_ws format row"
/* What may stand before a bracket and adds no zone. Any other function might read the clock. */
#define NEUTRAL_WORDS                                                                                     \
    "not in any all exists select where when then else from between cast coalesce nullif least greatest " \
    "min max date date_trunc date_bin date_part extract to_char to_json to_jsonb isfinite floor round md5"

enum {
    ZONELESS = 1,
    ZONED = 2,
    MIXED = ZONELESS | ZONED,
    DEEPEST = 100,
};

struct reading {
    const struct table *table;
    const struct token *next;
    unsigned depth;
    unsigned kinds; /* of the whole expression's value */
    bool mixes;
    bool takes_epoch;   /* of a zoneless time, for which PostgreSQL assumes UTC in any session */
    const char *column; /* the last zoneless one before either was found */
};

/* The relay's role may have a zone of its own, which hides the server's. initdb gives that to the log too. */
static const char database_zone_sql[] =
    "WITH chosen AS (SELECT setrole, setdatabase, substr(setting, 10) AS zone "
    "    FROM pg_db_role_setting, unnest(setconfig) AS setting WHERE lower(setting) ^@ 'timezone=' "
    "     AND setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database())) "
    "     AND setrole IN (0, (SELECT oid FROM pg_roles WHERE rolname = session_user))) "
    "SELECT set_config('TimeZone', coalesce("
    "    (SELECT zone FROM chosen WHERE setrole = 0 ORDER BY setdatabase DESC LIMIT 1), "
    "    (SELECT current_setting('log_timezone') FROM chosen LIMIT 1), "
    "    (SELECT reset_val FROM pg_settings WHERE name = 'TimeZone')), true)";

static const char local_zone_sql[] =
    "SELECT current_setting('TimeZone') FROM generate_series(0, 11) AS months "
    "WHERE extract(timezone FROM now() + months * interval '1 month') <> 0 LIMIT 1";

/*
 * A zoneless column that the SQL in $2 may reach out of sight: in another table, or in table $1 by way of a
 * function, a view, or if $3 a trigger. Any word counts as a name.
 */
static const char hidden_column_sql[] =
    "WITH RECURSIVE theirs AS (SELECT oid FROM pg_namespace "
    "                          WHERE nspname NOT IN ('pg_catalog', 'information_schema', 'outboxd')), "
    "words (word, is_hidden) AS ("
    "    SELECT regexp_split_to_table(lower($2), '\\W+') COLLATE \"C\", false "
    "    UNION SELECT lower(proname), false FROM pg_trigger JOIN pg_proc ON pg_proc.oid = tgfoid "
    "          WHERE $3::bool AND tgrelid = $1::regclass AND tgtype & 24 <> 0 " /* on UPDATE or DELETE */
    "    UNION SELECT regexp_split_to_table(lower(body), '\\W+') COLLATE \"C\", true FROM words, LATERAL ("
    "        SELECT coalesce(pg_get_function_sqlbody(oid), prosrc) AS body FROM pg_proc "
    "        WHERE lower(proname) = word AND pronamespace IN (TABLE theirs) "
    "        UNION ALL SELECT pg_get_viewdef(oid) FROM pg_class "
    "        WHERE lower(relname) = word AND relkind = 'v' AND relnamespace IN (TABLE theirs)) AS bodies) "
    "SELECT format('%I.%I', relname, attname) FROM pg_class c JOIN pg_attribute ON attrelid = c.oid "
    "JOIN pg_type t ON t.oid = atttypid JOIN words ON word = lower(attname) "
    "WHERE coalesce(nullif(typbasetype, 0), t.oid) IN ('timestamp'::regtype, 'date'::regtype) "
    "  AND CASE WHEN c.oid = $1::regclass THEN is_hidden "
    "      ELSE relnamespace IN (TABLE theirs) AND lower(relname) IN (SELECT word FROM words) END LIMIT 1";

bool zone_is_local(const struct outbox_config *config)
{
    return config->time_zone.text && strcasecmp(config->time_zone.text, "UTC") != 0;
}

bool type_is_zoneless(Oid type)
{
    return type == TYPE_TIMESTAMP || type == TYPE_DATE;
}

static unsigned at_time_zone(unsigned kinds)
{
    return kinds == ZONED ? ZONELESS : kinds == ZONELESS ? ZONED : kinds;
}

static unsigned read_clauses(struct reading *r, const char *separators);

static unsigned read_call(struct reading *r, const struct token *name)
{
    bool is_epoch = token_is(name, "extract date_part") && token_is(name + 2, "epoch 'epoch'");
    r->next++;
    unsigned kinds = read_clauses(r, token_is(name, PRINTERS) ? "," : "and or");
    r->takes_epoch |= is_epoch && kinds == ZONELESS;
    if (token_is(name, "timezone"))
        return at_time_zone(kinds);
    if (token_is(name, CLOCKS))
        return kinds | ZONED;
    return kinds == ZONELESS && !token_is(name, NEUTRAL_WORDS " " PRINTERS) ? MIXED : kinds;
}

static unsigned read_name(struct reading *r, const struct token *name)
{
    if (token_is(name - 1, ": as") && token_is(name, "timestamp"))
        return token_is(name + 1, "with") ? ZONED : ZONELESS;
    const struct column *column = name->name ? table_column(r->table, name->name) : NULL;
    if (!column || token_is(name - 1, ": as"))
        return token_is(name, CLOCKS) ? ZONED : 0;
    if (!type_is_zoneless(column->type))
        return column->type == TYPE_TIMESTAMPTZ ? ZONED : 0;
    if (!r->mixes && !r->takes_epoch)
        r->column = column->sql;
    return ZONELESS;
}

static unsigned read_term(struct reading *r)
{
    const struct token *first = r->next++;
    unsigned kinds = token_is(first, "(")                    ? read_clauses(r, "and or")
                     : token_is(first, "case")               ? read_clauses(r, "")
                     : first->name && token_is(r->next, "(") ? read_call(r, first)
                                                             : read_name(r, first);
    r->mixes |= kinds == MIXED;
    if (token_is(r->next, "at") && token_is(r->next + 1, "time"))
        return at_time_zone(kinds);
    bool is_null_test =
        token_is(r->next, "isnull notnull") ||
        (token_is(r->next, "is") && token_is(r->next + 1 + token_is(r->next + 1, "not"), "null"));
    return is_null_test ? 0 : kinds;
}

/* Up to the closing bracket. Several clauses give no time. */
static unsigned read_clauses(struct reading *r, const char *separators)
{
    if (++r->depth > DEEPEST)
        return MIXED;
    unsigned kinds = 0;
    bool are_several = false;
    bool is_between = false;
    while (r->next->text.size && !token_is(r->next, ") end")) {
        if (token_is(r->next, "and or") || token_is(r->next, separators)) {
            bool separates = !is_between && token_is(r->next, separators);
            kinds = separates ? 0 : kinds;
            are_several |= separates;
            is_between = false;
            r->next++;
        } else {
            is_between |= token_is(r->next, "between");
            kinds |= read_term(r);
            r->mixes |= kinds == MIXED;
        }
    }
    r->next += r->next->text.size > 0;
    r->depth--;
    return are_several ? 0 : kinds;
}

static struct reading read_sql(const struct table *table, const char *sql)
{
    scoped_struct(arena) arena = arena_new();
    const struct column *column = table_column(table, sql);
    struct reading reading = { .table = table, .next = tokens_of(arena, column ? column->sql : sql) };
    reading.kinds = read_clauses(&reading, "and or ,");
    reading.next = NULL;
    return reading;
}

bool zone_matters_to(const struct table *table, const char *sql)
{
    return read_sql(table, sql).mixes;
}

bool zone_of_database(struct pg *pg, struct arena *arena, const char **zone, struct error *err)
{
    pg_savepoint(pg);
    pg_queue(pg, database_zone_sql, NULL);
    scoped(PGresult) local = pg_query(pg, local_zone_sql, NULL, err);
    pg_savepoint_end(pg, false);
    *zone = local && PQntuples(local) > 0 ? arena_copy(arena, result_bytes(local, 0, 0)).data : NULL;
    return local != NULL;
}

bool zone_refuse(const char *where, const char *what, const char *zone, struct error *err)
{
    error_set(err, FAULT_OUTBOX,
              "%s: %s has no time zone, so it may hold UTC or the database's local time, which is %s", where,
              what, zone);
    return error_hint(err, "say which the application writes: add \"time_zone: %s\" or \"time_zone: UTC\"",
                      zone);
}

struct audit {
    const struct table *table;
    const struct outbox_config *config;
    const char *where; /* of the first SQL that cannot be run as the config stands */
    struct reading reading;
};

/* The relay takes the value of some SQL for an instant. */
static void audit_sql(struct audit *audit, struct setting sql, bool is_instant)
{
    if (!sql.text || audit->where)
        return;
    struct reading reading = audit->reading = read_sql(audit->table, sql.text);
    bool matters = reading.mixes || reading.takes_epoch || (is_instant && reading.kinds == ZONELESS);
    if (audit->config->time_zone.text ? reading.takes_epoch && zone_is_local(audit->config) : matters)
        audit->where = sql.where;
}

/* For SQL that decides when a row goes, or that writes or gives a time. */
static bool check_hidden_columns(struct pg *pg, const struct table *table, const struct outbox_config *config,
                                 const char *zone, struct error *err)
{
    const struct {
        struct setting sql;
        const char *fires_triggers;
    } all[] = {
        { config->pending, "f" },
        { config->sent, "t" },
        { config->dead, "t" },
        { config->wal.backfill, "f" },
        { config->timestamp.setting, "f" },
    };
    array_foreach(each, all, LENGTH(all)) {
        if (!each->sql.text)
            continue;
        scoped(PGresult) found =
            pg_query(pg, hidden_column_sql,
                     PARAMS(table->oid, param_text(each->sql.text), param_text(each->fires_triggers)), err);
        if (!found || PQntuples(found) > 0)
            return found && zone_refuse(each->sql.where, result_text(found, 0, 0), zone, err);
    }
    return true;
}

bool zone_check(struct pg *pg, const struct table *table, const struct outbox_config *config,
                struct error *err)
{
    struct audit audit = { .table = table, .config = config };
    const struct setting statements[] = { config->pending, config->sent, config->dead, config->wal.backfill };
    const struct value *values[] = {
        &config->timestamp,
        &config->topic_from,
        &config->key,
        &config->payload,
        &config->event_id,
        &config->headers_from,
        &config->partition,
        &config->subject,
        &config->schema_version,
        &config->message,
        &config->cloudevents.type,
        &config->cloudevents.source,
        &config->cloudevents.content_type,
    };
    array_foreach(statement, statements, LENGTH(statements))
        audit_sql(&audit, *statement, false);
    audit_sql(&audit, config->cleanup.column, true);
    array_foreach(value, values, LENGTH(values))
        if (!(*value)->constant)
            audit_sql(&audit, (*value)->setting, *value == &config->timestamp);
    array_foreach(header, config->headers.items, config->headers.count)
        if (!header->value.constant)
            audit_sql(&audit, header->value.setting, false);

    const char *what = audit.reading.column ?: "a timestamp here";
    if (config->time_zone.text) {
        if (!audit.where)
            return true;
        error_set(err, FAULT_OUTBOX, "%s: PostgreSQL takes the epoch of %s as if it held UTC, and not %s",
                  audit.where, what, config->time_zone.text);
        return error_hint(err, "cast it first, by putting ::timestamptz after it");
    }
    scoped_struct(arena) arena = arena_new();
    const char *zone;
    if (!zone_of_database(pg, arena, &zone, err))
        return false;
    if (!zone)
        return true;
    return audit.where ? zone_refuse(audit.where, what, zone, err)
                       : check_hidden_columns(pg, table, config, zone, err);
}
