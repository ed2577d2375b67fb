#include "source/checks.h"

#include <inttypes.h>

#include "postgres/schema.h"

static const char session_sql[] =
    "SELECT quote_ident(current_user), split_part(current_setting('server_version'), ' ', 1), "
    "       current_setting('transaction_read_only')::bool, pg_is_in_recovery()";

static const char privileges_sql[] =
    "SELECT relnamespace::regnamespace::text, has_schema_privilege(relnamespace, 'USAGE'), "
    "       has_table_privilege(oid, 'SELECT') OR has_column_privilege(oid, 'ctid', 'SELECT'), "
    "       has_any_column_privilege(oid, 'UPDATE'), has_table_privilege(oid, 'DELETE'), "
    "       row_security_active(oid) "
    "FROM pg_class WHERE oid = $1";

enum {
    SCHEMA,
    MAY_USE_SCHEMA,
    MAY_SELECT,
    MAY_UPDATE,
    MAY_DELETE,
    HAS_ROW_SECURITY,
};

const PGresult *inspection_try(struct inspection *in, const char *sql, const struct param *params,
                               struct error *err)
{
    pg_begin(in->pg);
    PGresult *result = pg_query(in->pg, sql, params, err);
    pg_rollback(in->pg);
    if (result)
        result_keep(in->arena, result);
    return result;
}

const PGresult *inspection_ask(struct inspection *in, const char *doing, const char *sql,
                               const struct param *params)
{
    struct error err;
    const PGresult *result = inspection_try(in, sql, params, &err);
    if (!result) {
        error_wrap(&err, "%s", doing);
        report_error(in->report, &err);
    }
    return result;
}

int64_t inspection_count(struct inspection *in, const char *condition, int64_t limit)
{
    struct error unimportant;
    const char *sql =
        arena_format(in->arena, "SELECT count(*) FROM (SELECT FROM %s WHERE %s LIMIT %" PRId64 ") AS found",
                     in->from, condition, limit);
    const PGresult *result = inspection_try(in, sql, NULL, &unimportant);
    return result ? result_int(result, 0, 0) : -1;
}

static bool check_directness(struct inspection *in, const char *feature)
{
    if (in->pg->looks_pooled && !in->pg->pooled) {
        report_finding(in->report, VERDICT_WARNING,
                       "a pooler is in the way, though the config has \"pooled: false\"");
        report_hint("that is right only if it pools whole sessions; otherwise remove the key");
    }
    if (!feature || !in->pg->pooled)
        return true;
    report_finding(in->report, VERDICT_PROBLEM,
                   "`%s` needs a direct connection, and this one goes through a pooler", feature);
    report_hint("point `postgres` at PostgreSQL itself, or remove `%s`", feature);
    return false;
}

static bool check_session(struct inspection *in)
{
    const PGresult *session = inspection_ask(in, "asking about the session", session_sql, NULL);
    if (!session)
        return false;
    const PGconn *conn = in->pg->conn;
    in->role = result_text(session, 0, 0);
    bool only_reads = in->config->only_reads;
    if (result_bool(session, 0, only_reads ? 3 : 2)) {
        report_finding(in->report, VERDICT_PROBLEM, "the server at %s:%s is read-only for %s", PQhost(conn),
                       PQport(conn), in->role);
        report_hint("point `postgres` at the primary, and see that default_transaction_read_only is off");
        return false;
    }
    report_finding(in->report, VERDICT_OK, "PostgreSQL %s at %s:%s%s is %s; database %s, role %s",
                   result_text(session, 0, 1), PQhost(conn), PQport(conn),
                   in->pg->pooled ? ", behind a pooler," : "", only_reads ? "a primary" : "writable",
                   PQdb(conn), in->role);
    return true;
}

static bool require(struct inspection *in, bool held, const char *privilege, const char *object,
                    const char *why)
{
    if (held)
        return true;
    report_finding(in->report, VERDICT_PROBLEM, "%s lacks %s on %s, which %s", in->role, privilege, object,
                   why);
    report_fix("GRANT %s ON %s TO %s;", privilege, object, in->role);
    return false;
}

static bool check_privileges(struct inspection *in, const struct table *table, struct access needs)
{
    const PGresult *has = inspection_ask(in, "reading privileges", privileges_sql, PARAMS(table->oid));
    if (!has)
        return false;
    const char *schema = arena_format(in->arena, "SCHEMA %s", result_text(has, 0, SCHEMA));

    bool enough =
        require(in, result_bool(has, 0, MAY_USE_SCHEMA), "USAGE", schema, "reaching the table needs");
    enough &= require(in, result_bool(has, 0, MAY_SELECT), "SELECT", table->sql, "reading rows needs");
    enough &=
        require(in, !needs.update || result_bool(has, 0, MAY_UPDATE), "UPDATE", table->sql, needs.update);
    enough &=
        require(in, !needs.delete || result_bool(has, 0, MAY_DELETE), "DELETE", table->sql, needs.delete);
    if (result_bool(has, 0, HAS_ROW_SECURITY)) {
        report_finding(in->report, VERDICT_PROBLEM, "row-level security on %s could hide rows from %s",
                       table->sql, in->role);
        report_fix("ALTER ROLE %s BYPASSRLS;", in->role);
        return false;
    }
    if (enough)
        report_finding(in->report, VERDICT_OK, "%s may use %s", in->role, table->sql);
    return enough;
}

/* Its delayed events and its sagas stand still unless the role may run the timers. */
static bool check_schema(struct inspection *in)
{
    struct error err;
    int version;
    if (!schema_find(in->pg, &version, &err) || !schema_check_version(version, &err))
        return report_error(in->report, &err);
    if (inspection_try(in, "SELECT outboxd.run_timers() LIMIT 0", NULL, &err))
        return true;
    if (pg_error_is(&err, SQLSTATE_NO_PRIVILEGE))
        schema_hint_at_grant(in->pg, &err);
    return report_error(in->report, &err);
}

static bool try_access(struct inspection *in, struct access needs)
{
    const struct outbox_config *config = in->config;
    struct pg_options options = pg_options_for(config, NULL);
    options.purpose = "check";
    struct error err;
    in->pg = pg_connect(&options, &err);
    if (!in->pg) {
        error_hint(&err, "`postgres` must lead to a primary that is up, and that lets this role log in%s",
                   config->only_reads ? "" : " and write");
        return report_error(in->report, &err);
    }
    if (!check_session(in) || !check_directness(in, needs.direct_connection) ||
        (strcmp(config->table.text, SCHEMA_OUTBOX) == 0 && !check_schema(in)))
        return false;

    pg_begin(in->pg);
    const struct table *table = table_describe(in->pg, in->arena, config->table.text, &err);
    pg_rollback(in->pg);
    if (table)
        return check_privileges(in, table, needs);
    error_wrap(&err, "%s", config->table.where);
    return report_error(in->report, &err);
}

bool check_access(struct inspection *in, struct access needs)
{
    if (try_access(in, needs))
        return true;
    report_finding(in->report, VERDICT_UNTRIED, "the config's SQL, the backlog and the index");
    return false;
}

void check_leftovers(struct inspection *in)
{
    for (const struct source_kind *const *kind = source_kinds; *kind; kind++)
        if (*kind != source_kind_of(in->config) && (*kind)->check_leftovers)
            (*kind)->check_leftovers(in);
}
