/* What `source: wal` needs: the server's settings, a publication and a slot. */
#include "source/checks.h"
#include "source/sample.h"
#include "wal/publication.h"
#include "wal/slot.h"
#include "wal/wal.h"

#define MUCH_WAL ((int64_t)1 << 30)

static const char server_sql[] =
    "SELECT current_setting('wal_level'), "
    "       (SELECT rolreplication OR rolsuper FROM pg_roles WHERE rolname = current_user)";

static const char unlogged_sql[] = LEAF_NAMES_SQL "AND relpersistence <> 'p' ORDER BY 1";

static const char publication_sql[] =
    "SELECT p.pubinsert, p.pubupdate OR p.pubdelete OR p.pubtruncate, "
    "       c.relkind <> 'p' OR p.pubviaroot, %s, "
    "       (p.pubupdate OR p.pubdelete) AND c.relreplident <> 'f' AND NOT EXISTS (SELECT FROM pg_index "
    "           WHERE indrelid = c.oid AND (indisreplident OR indisprimary AND c.relreplident = 'd')), "
    "       EXISTS (SELECT FROM pg_publication_rel r WHERE (r.prpubid, r.prrelid) = (p.oid, c.oid) "
    "               AND to_jsonb(r) ->> 'prattrs' IS NOT NULL) "
    "FROM pg_publication p, pg_class c WHERE c.oid = $1 AND p.pubname = $2";

enum {
    HAS_INSERTS,
    HAS_MORE,
    IS_VIA_ROOT,
    HAS_TABLE,
    BREAKS_DELETES,
    HAS_COLUMN_LIST,
};

/* Through JSON, because only later versions have `conflicting`. */
static const char slot_sql[] =
    "SELECT plugin = 'pgoutput' AND database = current_database(), "
    "       wal_status = 'lost' OR (to_jsonb(s) ->> 'conflicting')::bool, active_pid, "
    "       pg_wal_lsn_diff(pg_current_wal_lsn(), restart_lsn)::int8, "
    "       pg_size_pretty(pg_wal_lsn_diff(pg_current_wal_lsn(), restart_lsn)), wal_status = 'unreserved', "
    "       (SELECT application_name ^@ 'outboxd ' FROM pg_stat_activity WHERE pid = active_pid) "
    "FROM pg_replication_slots s WHERE slot_name = $1";

enum {
    IS_USABLE,
    IS_INVALIDATED,
    READER,
    RETAINED,
    RETAINED_IN_WORDS,
    IS_ABOUT_TO_BE_LOST,
    IS_READ_BY_A_RELAY,
};

static const char creation_sql[] =
    "SELECT has_database_privilege(current_database(), 'CREATE') AND pg_has_role(relowner, 'USAGE'), "
    "       current_setting('max_replication_slots')::int - (SELECT count(*) FROM pg_replication_slots) "
    "FROM pg_class WHERE oid = $1";

static bool check_values(struct inspection *in)
{
    struct error err;
    pg_begin(in->pg);
    in->mapping = mapping_new(in->pg, in->arena, in->config, &err);
    bool is_sound = in->mapping && sample_check(in->pg, in->mapping, &err);
    pg_rollback(in->pg);
    if (!is_sound)
        return report_error(in->report, &err);
    report_finding(in->report, VERDICT_OK, "PostgreSQL accepts all of the config's values");
    in->from = arena_format(in->arena, "%s AS %s", in->mapping->table->sql, in->mapping->table->alias);
    in->unsent = "false";
    in->unsent_key = "wal.backfill";
    return true;
}

/* Managed servers grant replication in ways of their own, so the attribute only explains a refusal. */
static void check_login(struct inspection *in, bool has_attribute)
{
    struct pg_options options = { .keywords = in->config->postgres, .purpose = "check", .replication = true };
    struct error no_token;
    scoped(PGconn) conn = pg_dial(&options, &no_token);
    if (!conn) {
        report_error(in->report, &no_token);
    } else if (PQstatus(conn) == CONNECTION_OK) {
        report_finding(in->report, VERDICT_OK, "%s may open a replication connection", in->role);
    } else if (!has_attribute) {
        report_finding(in->report, VERDICT_PROBLEM, "%s lacks the REPLICATION attribute", in->role);
        report_fix("ALTER ROLE %s REPLICATION;", in->role);
    } else {
        struct error err;
        pg_error_from_connection(&err, conn);
        error_wrap(&err, "opening a replication connection");
        report_error(in->report, &err);
    }
}

static void check_server(struct inspection *in)
{
    const PGresult *server = inspection_ask(in, "reading settings", server_sql, NULL);
    if (!server)
        return;
    if (strcmp(result_text(server, 0, 0), "logical") != 0) {
        report_finding(in->report, VERDICT_PROBLEM, "wal_level is %s, and must be logical",
                       result_text(server, 0, 0));
        report_fix("ALTER SYSTEM SET wal_level = logical;");
        report_hint("it takes a restart of PostgreSQL");
    }
    check_login(in, result_bool(server, 0, 1));

    struct error err;
    if (!standbys_check_not_among(in->pg, &err))
        report_error(in->report, &err);
    if (!standbys_check_none_awaited(in->pg, in->config->wal.slot, &err))
        report_error(in->report, &err);
}

static void check_logging(struct inspection *in)
{
    const PGresult *unlogged =
        inspection_ask(in, "listing partitions", unlogged_sql, PARAMS(in->mapping->table->oid));
    for (int row = 0; unlogged && row < PQntuples(unlogged); row++) {
        const char *table = result_text(unlogged, row, 0);
        report_finding(in->report, VERDICT_PROBLEM, "%s is unlogged, so its rows never reach the log", table);
        report_fix("ALTER TABLE %s SET LOGGED;", table);
    }
}

static void check_publication(struct inspection *in, const PGresult *publication)
{
    const char *name = pg_quote_name(in->pg, in->arena, in->config->wal.publication);
    const char *table = in->mapping->table->sql;
    bool breaks_deletes = result_bool(publication, 0, BREAKS_DELETES);
    struct error err;
    if (!result_bool(publication, 0, IS_VIA_ROOT)) {
        report_finding(in->report, VERDICT_PROBLEM,
                       "publication %s gives the rows of %s under its partitions' names", name, table);
        report_fix("ALTER PUBLICATION %s SET (publish_via_partition_root = true);", name);
    } else if (!result_bool(publication, 0, HAS_TABLE)) {
        report_finding(in->report, VERDICT_PROBLEM, "publication %s leaves out %s", name, table);
        report_fix("ALTER PUBLICATION %s ADD TABLE %s;", name, table);
    } else if (!result_bool(publication, 0, HAS_INSERTS)) {
        report_finding(in->report, VERDICT_PROBLEM, "publication %s leaves out inserts", name);
        report_fix("ALTER PUBLICATION %s SET (publish = 'insert');", name);
    } else if (result_bool(publication, 0, HAS_COLUMN_LIST)) {
        report_finding(in->report, VERDICT_PROBLEM, "publication %s has only some columns of %s", name,
                       table);
        report_fix("ALTER PUBLICATION %1$s DROP TABLE %2$s; ALTER PUBLICATION %1$s ADD TABLE %2$s;", name,
                   table);
        report_hint("run the two in one transaction, so that no insert falls between them");
    } else if (!publication_check(in->pg, in->config, in->mapping->table, &err)) {
        report_error(in->report, &err);
    } else if (result_bool(publication, 0, HAS_MORE)) {
        report_finding(in->report, breaks_deletes ? VERDICT_PROBLEM : VERDICT_WARNING,
                       "publication %s has more than inserts, %s", name,
                       breaks_deletes
                           ? "which makes the application's UPDATE or DELETE fail on a table with no key"
                           : "and the relay reads the rest for nothing");
        report_fix("ALTER PUBLICATION %s SET (publish = 'insert');", name);
        report_hint("first see that nothing else reads this publication");
    } else {
        report_finding(in->report, VERDICT_OK, "publication %s has the inserts of %s", name, table);
    }
}

static void check_slot(struct inspection *in, const PGresult *slot)
{
    const char *name = in->config->wal.slot;
    if (!result_bool(slot, 0, IS_USABLE)) {
        report_finding(in->report, VERDICT_PROBLEM, "slot \"%s\" is not a pgoutput slot of this database",
                       name);
        report_hint("give `wal.slot` another name");
        return;
    }
    if (result_bool(slot, 0, IS_INVALIDATED)) {
        report_finding(in->report, VERDICT_PROBLEM,
                       "slot \"%s\" is invalidated: the events that it had yet to give are gone from the log",
                       name);
        report_fix("SELECT pg_drop_replication_slot(%s);", pg_quote_text(in->pg, in->arena, name));
        report_hint(
            "then let `wal.backfill` select the rows that were missed, and start with \"run --create-slot\"");
        return;
    }
    bool much = result_int(slot, 0, RETAINED) >= MUCH_WAL || result_bool(slot, 0, IS_ABOUT_TO_BE_LOST);
    report_finding(in->report, much ? VERDICT_WARNING : VERDICT_OK, "backlog: slot \"%s\" retains %s of WAL",
                   name, result_text(slot, 0, RETAINED_IN_WORDS) ?: "none");
    if (much)
        report_hint("start the relay, or see what stalls it: the log grows until the disk or "
                    "max_slot_wal_keep_size is reached");
    if (result_text(slot, 0, READER) && !result_bool(slot, 0, IS_READ_BY_A_RELAY)) {
        report_finding(in->report, VERDICT_WARNING, "process %d is reading slot \"%s\"",
                       (int)result_int(slot, 0, READER), name);
        report_hint("unless that is outboxd, stop it first: a slot has one reader at a time");
    }
}

static void check_backfill(struct inspection *in)
{
    struct setting backfill = in->config->wal.backfill;
    if (backfill.text) {
        struct error err;
        const char *condition = arena_format(in->arena, "(%s)", sql_fragment(in->arena, backfill.text));
        if (!inspection_try(in,
                            arena_format(in->arena, "SELECT FROM %s WHERE %s LIMIT 0", in->from, condition),
                            NULL, &err)) {
            mapping_blame(in->mapping->table, backfill.where, &err);
            report_error(in->report, &err);
            return;
        }
        in->unsent = condition;
        check_backlog(in);
    } else if (inspection_count(in, "true", 1) != 0) {
        report_finding(in->report, VERDICT_PROBLEM,
                       "`wal.backfill` is needed: the table has rows, which a new slot will not see");
        report_hint("write the condition for those to send first: true for all, false for none");
    }
}

static struct slot inspect_slot(struct inspection *in)
{
    struct slot slot;
    struct error reported_elsewhere;
    return slot_inspect(in->pg, in->config, &slot, &reported_elsewhere) ? slot : (struct slot){ 0 };
}

static void check_replacement(struct inspection *in, struct slot slot)
{
    const PGresult *may = inspection_ask(in, "counting slots", creation_sql, PARAMS(in->mapping->table->oid));
    if (may && !slot.has_copy && result_int(may, 0, 1) < 1) {
        report_finding(in->report, VERDICT_PROBLEM,
                       "slot \"%s\" is two-phase, and the server has no room for the copy that replaces it",
                       in->config->wal.slot);
        report_hint("raise max_replication_slots and restart, or drop a slot that nothing reads");
    } else if (may) {
        report_finding(in->report, VERDICT_OK,
                       "the next run will replace two-phase slot \"%s\" with an ordinary copy",
                       in->config->wal.slot);
    }
}

static void check_creation(struct inspection *in, bool has_publication, bool has_slot)
{
    /* A first run that was cut short has left its marker, and the next goes on from there. */
    bool interrupted = inspect_slot(in).marked;
    const struct wal_config *wal = &in->config->wal;
    const struct table *table = in->mapping->table;
    const PGresult *may = inspection_ask(in, "reading privileges", creation_sql, PARAMS(table->oid));
    if (!may)
        return;
    if (has_slot) {
        report_finding(in->report, VERDICT_PROBLEM, "slot \"%s\" exists, and publication \"%s\" does not",
                       wal->slot, wal->publication);
        report_hint("let `wal.publication` name the one that the slot was read with: a slot cannot use one "
                    "that is younger than its position");
        return;
    }

    if (has_publication && interrupted) {
        report_finding(in->report, VERDICT_OK, "the next run will create slot \"%s\"", wal->slot);
    } else if (has_publication) {
        report_finding(in->report, VERDICT_PROBLEM,
                       "slot \"%s\" is missing, though its publication exists: events may have been lost",
                       wal->slot);
        report_hint("let `wal.backfill` select the rows that were missed, if any, and start once with "
                    "\"run --create-slot\"");
    } else if (result_bool(may, 0, 0)) {
        report_finding(in->report, VERDICT_OK, "the first run will create publication \"%s\" and slot \"%s\"",
                       wal->publication, wal->slot);
    } else {
        report_finding(in->report, VERDICT_PROBLEM, "publication \"%s\" is missing, and %s may not create it",
                       wal->publication, in->role);
        report_fix("CREATE PUBLICATION %s FOR TABLE %s WITH (publish = 'insert', publish_via_partition_root "
                   "= true);",
                   pg_quote_name(in->pg, in->arena, wal->publication), table->sql);
        report_hint("run that as the table's owner, and then start with \"run --create-slot\"");
    }
    if (result_int(may, 0, 1) < (interrupted ? 1 : 2)) {
        report_finding(in->report, VERDICT_PROBLEM,
                       "the server has no room for the slot, and for a second one during the backfill");
        report_hint("raise max_replication_slots and restart, or drop a slot that nothing reads");
    }
    check_backfill(in);
}

static void report_abandoned_slot(struct inspection *in, enum verdict verdict)
{
    struct error err;
    if (slot_check_none_abandoned(in->pg, in->config, in->mapping->table, &err))
        return;
    report_finding(in->report, verdict, "%s", err.message);
    if (verdict == VERDICT_PROBLEM)
        report_hint("%s", err.hint);
    else
        report_hint("unless another config's relay will come back to it, drop it before it fills the disk");
}

void wal_check_leftovers(struct inspection *in)
{
    report_abandoned_slot(in, VERDICT_WARNING);
}

void wal_check(struct inspection *in)
{
    bool may_go_on = check_access(in, (struct access){ .direct_connection = "source: wal" });
    scoped_struct(pg) pg = in->pg;
    if (!may_go_on || !check_values(in))
        return;
    check_server(in);
    check_logging(in);

    const struct wal_config *wal = &in->config->wal;
    const PGresult *publication = inspection_ask(
        in, "reading publications",
        arena_format(in->arena, publication_sql, publication_has_sql(in->pg, in->arena, "c.oid")),
        PARAMS(in->mapping->table->oid, param_text(wal->publication)));
    const PGresult *slot = inspection_ask(in, "reading slots", slot_sql, PARAMS(param_text(wal->slot)));
    if (!publication || !slot)
        return;
    bool has_publication = PQntuples(publication) > 0;
    struct slot state = inspect_slot(in);
    bool has_slot = PQntuples(slot) > 0 || state.has_copy;
    if (has_publication)
        check_publication(in, publication);
    if (PQntuples(slot) > 0)
        check_slot(in, slot);
    if (state.is_two_phase || state.has_copy)
        check_replacement(in, state);
    if (!has_publication || !has_slot)
        check_creation(in, has_publication, has_slot);
    else if (state.marked)
        check_backfill(in);
    report_abandoned_slot(in, has_publication || has_slot ? VERDICT_WARNING : VERDICT_PROBLEM);
    check_records(in);
    check_event_ids(in);
}
