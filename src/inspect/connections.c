#include "inspect/connections.h"

#include <inttypes.h>

#include "config/budget.h"
#include "config/sources.h"
#include "postgres/connection.h"

/* Several addresses may lead to one server, which its time of starting tells from others. */
static const char limits_sql[] =
    "SELECT pg_postmaster_start_time() || name, name, most::int8, is_replication "
    "FROM pg_roles r, pg_database d, LATERAL (VALUES "
    "  ('max_connections', current_setting('max_connections')::int "
    "     - current_setting('superuser_reserved_connections')::int "
    "     - coalesce(current_setting('reserved_connections', true)::int, 0), false), "
    "  (format('the CONNECTION LIMIT of database %I', datname), "
    "   CASE WHEN NOT rolsuper THEN datconnlimit END, false), "
    "  (format('the CONNECTION LIMIT of role %I', rolname), "
    "   CASE WHEN NOT rolsuper THEN rolconnlimit END, false), "
    "  ('max_wal_senders', current_setting('max_wal_senders')::int, true), "
    "  ('max_replication_slots', current_setting('max_replication_slots')::int, true) "
    ") AS limits (name, most, is_replication) "
    "WHERE rolname = session_user AND datname = current_database() AND most >= 0";

struct limit {
    const char *key;
    const char *name;
    const char *server;
    int64_t most;
    bool is_replication;
    int64_t needed;
};

struct limits {
    struct limit *items;
    size_t count;
};

static int64_t count_slots(const struct database_budget *budget)
{
    int64_t slots = 0;
    array_foreach(outbox, budget->config->outboxes, budget->config->outbox_count)
        if (budget_has(budget, outbox))
            slots += source_kind_of(outbox)->replication_slots;
    return slots;
}

static struct limit *find_limit(struct limits *limits, struct limit limit)
{
    array_foreach(known, limits->items, limits->count)
        if (strcmp(known->key, limit.key) == 0)
            return known;
    struct limit *added = array_push(limits->items, limits->count);
    *added = limit;
    return added;
}

/* A server that does not answer is reported with its outboxes. A pooler has limits of its own. */
static void add_database(struct limits *limits, struct arena *arena, const struct database_budget *budget)
{
    const struct database_config *database = &budget->database;
    struct error err;
    struct pg_options options = {
        .keywords = database->postgres, .purpose = "check", .pooled = database->pooled, .timeout = 10 * SECOND
    };
    scoped_struct(pg) pg = pg_connect(&options, &err);
    PGresult *rows = pg && !pg->pooled ? pg_query(pg, limits_sql, NULL, &err) : NULL;
    if (!rows)
        return;
    result_keep(arena, rows);
    const char *server = arena_format(arena, "%s:%s", PQhost(pg->conn), PQport(pg->conn));
    for (int row = 0; row < PQntuples(rows); row++) {
        struct limit *limit =
            find_limit(limits, (struct limit){ result_text(rows, row, 0), result_text(rows, row, 1), server,
                                               result_int(rows, row, 2), result_bool(rows, row, 3), 0 });
        limit->needed +=
            limit->is_replication ? count_slots(budget) : budget_total(budget) - count_slots(budget);
    }
}

static void judge(struct report *report, const struct limit *limit)
{
    /* The application needs the server and the database too, and a standby relay as many again. */
    bool is_shared = !limit->is_replication && !strstr(limit->name, " of role ");
    enum verdict verdict = limit->needed + is_shared > limit->most                     ? VERDICT_PROBLEM
                           : !limit->is_replication && 2 * limit->needed > limit->most ? VERDICT_WARNING
                                                                                       : VERDICT_OK;
    report_finding(report, verdict, "each relay takes %" PRId64 " of the %" PRId64 " that %s allows at %s%s",
                   limit->needed, limit->most, limit->name, limit->server,
                   verdict == VERDICT_WARNING ? ", so a second one would not fit" : "");
    if (verdict != VERDICT_OK)
        report_hint(limit->is_replication ? "raise it and restart PostgreSQL, or poll some of the tables"
                                          : "raise it, or lower this config's `max_connections`");
}

void check_connections(struct report *report, const struct config *config)
{
    scoped_struct(arena) arena = arena_new();
    struct limits limits = { 0 };
    struct budgets budgets;
    budgets_plan(arena, config, &budgets, &(struct error){ 0 });
    array_foreach(budget, budgets.items, budgets.count)
        add_database(&limits, arena, budget);
    if (limits.count > 0)
        report_heading("connections");
    array_foreach(limit, limits.items, limits.count)
        if (limit->needed > 0)
            judge(report, limit);
    free(limits.items);
}
