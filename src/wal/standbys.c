#include "wal/standbys.h"

enum {
    FIRST_TO_AWAIT_STANDBYS = 170000,
};

/* Only a privileged role sees sync_priority, so this reads the list as the server does: [ANY 2 (]a, "b"[)] */
static const char among_sql[] =
    "SELECT names FROM current_setting('synchronous_standby_names') AS names, "
    "     regexp_matches(regexp_replace(names, '^[^\"(]*\\(', ''), "
    "                    '\"((?:[^\"]|\"\")*)\"|([^\\s,()\"]+)', 'g') AS word "
    "WHERE lower(coalesce(replace(word[1], '\"\"', '\"'), word[2]) COLLATE \"C\") "
    "      IN ('*', lower(current_setting('application_name') COLLATE \"C\"))";

static const char awaited_sql[] =
    "SELECT word[1], CASE WHEN s.slot_name IS NULL THEN 'does not exist' "
    "                     WHEN s.slot_type <> 'physical' THEN 'is not physical' "
    "                     WHEN s.wal_status = 'lost' THEN 'is invalidated' ELSE 'is inactive' END "
    "FROM regexp_matches(lower(current_setting('synchronized_standby_slots') COLLATE \"C\"), '\\w+', 'g') "
    "     AS word LEFT JOIN pg_replication_slots s ON s.slot_name = word[1] "
    "WHERE (s.slot_type = 'physical' AND s.active) IS NOT TRUE "
    "  AND EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = $1 AND failover)";

bool standbys_check_not_among(struct pg *pg, struct error *err)
{
    scoped(PGresult) found = pg_query(pg, among_sql, NULL, err);
    if (!found || PQntuples(found) == 0)
        return found != NULL;
    error_set(err, FAULT_OUTBOX,
              "synchronous_standby_names is '%s', so PostgreSQL would take the relay for a synchronous "
              "standby, and commits would pass as replicated that no standby has",
              result_text(found, 0, 0));
    return error_hint(err, "list the real standbys there by name, rather than with *, and give the relay an "
                           "application_name that is not among them");
}

bool standbys_check_none_awaited(struct pg *pg, const char *slot, struct error *err)
{
    if (PQserverVersion(pg->conn) < FIRST_TO_AWAIT_STANDBYS)
        return true;
    scoped(PGresult) found = pg_query(pg, awaited_sql, PARAMS(param_text(slot)), err);
    if (!found || PQntuples(found) == 0)
        return found != NULL;
    error_set(err, FAULT_OUTAGE,
              "waiting for the standby of slot \"%s\", which is in synchronized_standby_slots and %s",
              result_text(found, 0, 0), result_text(found, 0, 1));
    return error_hint(err, "bring that standby back, or take its slot out of synchronized_standby_slots; "
                           "the events wait in the log");
}
