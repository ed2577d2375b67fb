#include "wal/slot.h"

#include <xxhash.h>

#include "observe/log.h"
#include "wal/publication.h"

enum {
    FIRST_TO_AWAIT_STANDBYS = 170000,
    FIRST_TO_SAVE_AT_SHUTDOWN = 170000,
};

#define CATCHES_UP_WITHIN (3 * SECOND)

static const char slot_sql[] =
    "SELECT s.slot_name IS NOT NULL, EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = $2), "
    "       s.active_pid, s.confirmed_flush_lsn, "
    "       s.plugin = 'pgoutput' AND s.database = current_database(), s.wal_status = 'lost', "
    "       current_setting('transaction_read_only')::bool, s.two_phase, copy.slot_name IS NOT NULL, "
    "       (to_jsonb(s) ->> 'failover')::bool OR (to_jsonb(copy) ->> 'failover')::bool "
    "FROM (SELECT) AS one LEFT JOIN pg_replication_slots s ON s.slot_name = $1 "
    "LEFT JOIN pg_replication_slots copy ON copy.slot_name = $3 AND copy.database = current_database()";

static const char idle_slots_sql[] =
    "SELECT slot_name::text FROM pg_replication_slots JOIN pg_publication p ON pubname = slot_name "
    "WHERE slot_name::text ^@ 'outboxd_' AND NOT active AND database = current_database() AND %s ORDER BY 1";

/* A thread serves one outbox, through all of its connections. What it has seen exist, it never creates. */
static _Thread_local bool slot_has_existed;

static const char *companion_name(struct arena *arena, const struct outbox_config *config, const char *role)
{
    const char *slot = config->wal.slot;
    return arena_format(arena, "%.45s_%s_%08x", slot, role, (unsigned)XXH3_64bits(slot, strlen(slot)));
}

static const char *marker_name(struct arena *arena, const struct outbox_config *config)
{
    return companion_name(arena, config, "backfill");
}

const char *slot_copy_name(struct arena *arena, const struct outbox_config *config)
{
    return companion_name(arena, config, "copy");
}

static PGresult *describe(struct pg *pg, const struct outbox_config *config, struct slot *slot,
                          struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    PGresult *found = pg_query(pg, slot_sql,
                               PARAMS(param_text(config->wal.slot), param_text(marker_name(arena, config)),
                                      param_text(slot_copy_name(arena, config))),
                               err);
    if (!found) {
        error_wrap(err, "looking at replication slot \"%s\"", config->wal.slot);
        return NULL;
    }
    *slot = (struct slot){
        .exists = result_bool(found, 0, 0),
        .marked = result_bool(found, 0, 1),
        .reader = (int)result_int(found, 0, 2),
        .confirmed = (lsn_t)result_int(found, 0, 3),
        .is_two_phase = result_bool(found, 0, 7),
        .has_copy = result_bool(found, 0, 8),
        .fails_over = result_bool(found, 0, 9),
    };
    return found;
}

bool slot_has_passed(struct pg *pg, const struct outbox_config *config, lsn_t lsn, bool *has_passed,
                     struct error *err)
{
    for (usec_t give_up = clock_now() + CATCHES_UP_WITHIN;;) {
        struct slot slot;
        scoped(PGresult) found = describe(pg, config, &slot, err);
        *has_passed = found && !slot.marked && slot.confirmed >= lsn;
        if (!found || *has_passed || !slot.reader || clock_now() >= give_up)
            return found != NULL;
        stop_wait(NULL, -1, 0, clock_now() + PATIENCE_STEP_MS * MILLISECOND);
    }
}

bool slot_inspect(struct pg *pg, const struct outbox_config *config, struct slot *slot, struct error *err)
{
    const char *name = config->wal.slot;
    scoped(PGresult) found = describe(pg, config, slot, err);
    if (!found)
        return false;
    if (result_bool(found, 0, 6))
        return error_set(err, FAULT_OUTAGE, "PostgreSQL has turned read-only");
    if (slot->exists && !result_bool(found, 0, 4)) {
        error_set(err, FAULT_OUTBOX, "replication slot \"%s\" is not a pgoutput slot of this database", name);
        return error_hint(err, "choose another name in `wal.slot`");
    }
    slot_has_existed |= slot->confirmed != 0;
    if (!result_bool(found, 0, 5))
        return true;
    error_set(err, FAULT_OUTBOX, "PostgreSQL has invalidated replication slot \"%s\", so events may be lost",
              name);
    return error_hint(err,
                      "run SELECT pg_drop_replication_slot('%s'), choose the rows to send again in "
                      "`wal.backfill`, and start once with `run --create-slot`",
                      name);
}

void slot_save(struct pg *pg, const struct outbox_config *config)
{
    if (PQserverVersion(pg->conn) >= FIRST_TO_SAVE_AT_SHUTDOWN)
        return;
    /* An advance by nothing has the next checkpoint save the slot. It may have much of the log to read. */
    struct error unimportant;
    pg_begin(pg);
    pg_queue(pg, "SET LOCAL statement_timeout = '1s'", NULL);
    pg_execute(pg,
               "SELECT pg_replication_slot_advance(slot_name, confirmed_flush_lsn) FROM pg_replication_slots "
               "WHERE slot_name = $1 AND NOT active",
               PARAMS(param_text(config->wal.slot)), &unimportant);
    pg_rollback(pg);
}

static bool is_in_config(const struct outbox_config *config, const char *slot)
{
    array_foreach(outbox, config->all->items, config->all->count)
        if (outbox->wal.slot && strcmp(outbox->wal.slot, slot) == 0)
            return true;
    return false;
}

bool slot_check_none_abandoned(struct pg *pg, const struct outbox_config *config, const struct table *table,
                               struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    const char *sql = arena_format(arena, idle_slots_sql, publication_has_sql(pg, arena, "$1"));
    scoped(PGresult) idle = pg_query(pg, sql, PARAMS(table->oid), err);
    for (int row = 0; idle && row < PQntuples(idle); row++) {
        const char *name = result_text(idle, row, 0);
        if (is_in_config(config, name))
            continue;
        error_set(err, FAULT_OUTBOX,
                  "replication slot \"%s\" keeps this table's events and the log, and nothing reads it",
                  name);
        return error_hint(err,
                          "if the outbox was renamed, put that name in `wal.slot` and `wal.publication`; "
                          "for a slot of its own beside that one, start once with `run --create-slot`");
    }
    return idle != NULL;
}

static bool may_create(const struct outbox_config *config, const struct slot *slot, bool published,
                       struct error *err)
{
    if (!slot_has_existed && (config->wal.create_slot || slot->marked || !published))
        return true;
    error_set(err, FAULT_OUTBOX, "replication slot \"%s\" is missing, so events may be lost",
              config->wal.slot);
    return error_hint(err, "choose the rows to send again in `wal.backfill`, and start once with "
                           "`run --create-slot`");
}

static bool check_backfill(struct pg *pg, const struct outbox_config *config, const struct table *table,
                           struct error *err)
{
    if (config->wal.backfill.text)
        return true;
    scoped(char) sql = text_format("SELECT FROM %s LIMIT 1", table->sql);
    scoped(PGresult) any = pg_query(pg, sql, NULL, err);
    if (!any || PQntuples(any) == 0)
        return any != NULL;
    error_set(err, FAULT_OUTBOX, "%s: needed, since the table has rows that a new slot will not see",
              config->wal.backfill.where);
    return error_hint(err,
                      "`true` sends them all, `false` none, and any other SQL condition those it selects");
}

static bool run_on_marker(struct pg *pg, const struct outbox_config *config, const char *sql,
                          struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    const char *name = marker_name(arena, config);
    return pg_execute(pg, sql, PARAMS(param_text(name)), err) ||
           error_wrap(err, "replication slot \"%s\", which marks the backfill", name);
}

bool slot_prepare(struct pg *pg, const struct outbox_config *config, const struct table *table,
                  const struct slot *slot, struct error *err)
{
    bool published;
    if (!publication_find(pg, config, &published, err) || !may_create(config, slot, published, err) ||
        (!slot->marked && !check_backfill(pg, config, table, err)))
        return false;
    if (!published && !config->wal.create_slot && !slot_check_none_abandoned(pg, config, table, err))
        return false;

    /* The marker is there before the publication commits, or a crash in between would look like a loss. */
    pg_begin(pg);
    bool prepared =
        (published || publication_create(pg, config, table, err)) &&
        publication_check(pg, config, table, err) &&
        (slot->marked || run_on_marker(pg, config, "SELECT pg_create_physical_replication_slot($1)", err)) &&
        pg_commit(pg, err);
    pg_rollback(pg);
    if (prepared && !published)
        log_info("created publication \"%s\"", config->wal.publication);
    return prepared;
}

bool slot_unmark(struct pg *pg, const struct outbox_config *config, struct error *err)
{
    return run_on_marker(pg, config, "SELECT pg_drop_replication_slot($1)", err);
}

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
