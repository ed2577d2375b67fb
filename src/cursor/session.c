#include "cursor/session.h"

#include <inttypes.h>

#include "postgres/notifications.h"
#include "source/sample.h"

/* The one that is named; or else the one that the column's default draws from, or that the column owns. */
static const char sequence_sql[] =
    "SELECT seqrelid::oid, format('%I.%I', nspname, relname), seqstart, seqincrement, seqcache, seqcycle, "
    "       has_sequence_privilege(seqrelid, 'SELECT') AND has_schema_privilege(relnamespace, 'USAGE') "
    "FROM pg_sequence JOIN pg_class c ON c.oid = seqrelid JOIN pg_namespace n ON n.oid = relnamespace, "
    "  pg_attribute a, LATERAL ("
    "    SELECT coalesce(to_regclass($3), 0)::oid AS found, 0 AS doubt "
    "    UNION ALL SELECT refobjid, 1 FROM pg_depend JOIN pg_attrdef d ON d.oid = objid "
    "      WHERE classid = 'pg_attrdef'::regclass AND (adrelid, adnum) = (attrelid, attnum) AND $3 IS NULL "
    "    UNION ALL SELECT objid, 2 FROM pg_depend WHERE classid = 'pg_class'::regclass AND refclassid = "
    "classid "
    "      AND (refobjid, refobjsubid) = (attrelid, attnum) AND $3 IS NULL) AS candidates "
    "WHERE attrelid = $1 AND attname::text = $2 AND found = seqrelid ORDER BY doubt LIMIT 1";

enum {
    OID,
    NAME,
    START,
    INCREMENT,
    CACHE,
    CYCLES,
    IS_READABLE,
};

/* Plans are kept, and only one that walks the id's index suits the table at every size. */
static const char planner_sql[] =
    "SELECT set_config(name, 'off', false) "
    "FROM unnest('{enable_seqscan, enable_bitmapscan, enable_sort}'::text[]) AS name "
    "UNION ALL SELECT set_config('plan_cache_mode', 'force_generic_plan', false)";

static bool check_id(const struct log_session *session, struct error *err)
{
    struct columns id = session->mapping->id;
    if (id.count == 1 && type_is_integer(id.items[0]->type))
        return true;
    error_set(err, FAULT_OUTBOX, "%s: a cursor needs an id that is one integer column",
              session->config->id.where);
    struct columns columns = session->mapping->table->columns;
    array_foreach(column, columns.items, columns.count)
        if ((*column)->counts_up)
            return error_hint(err, "add `id: %s`", (*column)->name);
    return error_hint(err, "name one that comes from a sequence, or use another source");
}

static bool check_sequence(const PGresult *sequence, struct error *err)
{
    const char *name = result_text(sequence, 0, NAME);
    if (result_int(sequence, 0, CACHE) != 1)
        error_set(err, FAULT_OUTBOX,
                  "sequence %s has CACHE %" PRId64
                  ", so a session can hold low ids long after higher ones are used",
                  name, result_int(sequence, 0, CACHE));
    else if (result_int(sequence, 0, INCREMENT) != 1)
        error_set(err, FAULT_OUTBOX,
                  "sequence %s has INCREMENT %" PRId64
                  ", so ids may come in any order, and a gap tells nothing",
                  name, result_int(sequence, 0, INCREMENT));
    else if (result_bool(sequence, 0, CYCLES))
        error_set(err, FAULT_OUTBOX, "sequence %s has CYCLE, so it will use its ids again", name);
    else
        return true;
    return error_hint(err,
                      "ALTER SEQUENCE %s CACHE 1 INCREMENT 1 NO CYCLE, once the application draws each id by "
                      "itself; or use \"source: wal\"",
                      name);
}

static bool find_sequence(struct log_session *session, struct error *err)
{
    const struct column *id = session->mapping->id.items[0];
    struct setting named = session->config->cursor.sequence;
    PGresult *found =
        pg_query(session->pg, sequence_sql,
                 PARAMS(session->mapping->table->oid, param_text(id->name), param_text(named.text)), err);
    if (!found)
        return mapping_blame(NULL, named.where, err);
    result_keep(session->arena, found);
    if (PQntuples(found) == 0 && named.text)
        return error_set(err, FAULT_OUTBOX, "%s: there is no such sequence", named.where);
    if (PQntuples(found) == 0) {
        error_set(err, FAULT_OUTBOX, "%s: column %s has no sequence of its own", session->config->id.where,
                  id->as_typed);
        return error_hint(err, "if the application draws ids from one, add `cursor: {sequence: NAME}`");
    }
    session->sequence = (struct sequence){ result_text(found, 0, NAME),
                                           { TYPE_OID, result_bytes(found, 0, OID) },
                                           result_bool(found, 0, IS_READABLE) };
    session->table.first_id = result_int(found, 0, START);
    return check_sequence(found, err);
}

static bool prepare(struct log_session *session, struct statement statements[3], struct error *err)
{
    const struct outbox_config *config = session->config;
    struct arena *arena = session->arena;
    if (session->pg->pooled) {
        error_set(err, FAULT_OUTBOX,
                  "a cursor needs a direct connection, and this one goes through a pooler");
        return error_hint(err, "connect to PostgreSQL itself");
    }
    /* A standby does not show the locks of those who write. */
    scoped(PGresult) is_standby = pg_query(session->pg, "SELECT pg_is_in_recovery()", NULL, err);
    if (!is_standby || result_bool(is_standby, 0, 0))
        return is_standby &&
               error_set(err, FAULT_OUTAGE, "a cursor needs the primary, and this server is a standby");
    session->mapping = mapping_new(session->pg, arena, config, err);
    if (!session->mapping || !check_id(session, err) || !find_sequence(session, err))
        return false;
    const struct table *table = session->mapping->table;
    session->from = arena_format(arena, "%s AS %s", table->sql, table->alias);
    session->id = arena_format(arena, "%s.%s", table->alias, session->mapping->id.items[0]->sql);
    session->wanted = arena_format(arena, "(%s)", sql_fragment(arena, config->pending.text ?: "true"));
    session->ownership = ownership_of(table->sql, config->name, (struct lane){ 0, 1 });
    statements[2] = fetch_prepare(session);
    return mapping_names(session->pg, arena, session->mapping, &session->table.name, &session->table.cluster,
                         err) &&
           queries_prepare(session, statements, err) && sample_check(session->pg, session->mapping, err);
}

struct log_table *log_table_open(const struct outbox_config *config, const struct stop *stop,
                                 struct error *err)
{
    struct pg_options options = pg_options_for(config, stop);
    struct pg *pg = pg_connect(&options, err);
    if (!pg)
        return NULL;
    struct arena *arena = arena_new();
    struct log_session *session = arena_array(arena, struct log_session, 1);
    *session = (struct log_session){ .arena = arena, .pg = pg, .config = config };
    struct statement statements[3];
    pg_begin(pg);
    bool is_ready = prepare(session, statements, err);
    pg_rollback(pg);
    if (is_ready && pg_execute(pg, planner_sql, NULL, err) &&
        (!config->listen || pg_listen(pg, config->listen, err))) {
        pg_prepare(pg, statements, LENGTH(statements));
        return &session->table;
    }
    log_table_free(&session->table);
    return NULL;
}

void log_table_free(struct log_table *table)
{
    if (!table)
        return;
    pg_free(log_session_of(table)->pg);
    arena_free(log_session_of(table)->arena);
}

bool log_table_is_broken(const struct log_table *table)
{
    return ((const struct log_session *)table)->pg->broken;
}

bool log_table_own(struct log_table *table, bool *owned, struct error *err)
{
    struct log_session *session = log_session_of(table);
    return ownership_take(&session->ownership, session->pg, owned, err);
}

bool log_table_tick(struct log_table *table, struct error *err)
{
    return pg_keep_alive(log_session_of(table)->pg, err);
}

bool log_table_listen(struct log_table *table, struct source_news *news, struct error *err)
{
    struct log_session *session = log_session_of(table);
    if (!session->config->listen)
        return true;
    if (!pg_read_notifications(session->pg, err))
        return false;
    news->has_rows = pg_take_notifications(session->pg) && session->ownership.held;
    news->fd = PQsocket(session->pg->conn);
    return true;
}
