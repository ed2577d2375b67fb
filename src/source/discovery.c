#include "source/discovery.h"

#include "source/mapping.h"

/* LIKE only spares most tables the journey. A child goes with its parent. */
static const char tables_sql[] =
    "SELECT nspname::text, relname::text, format('%I.%I', nspname, relname) COLLATE \"C\", c.oid::int8, "
    "       (SELECT inhparent::regclass::oid::int8 FROM pg_inherits WHERE inhrelid = c.oid AND inhseqno = 1) "
    "FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace "
    "WHERE relkind IN ('r', 'p') AND relpersistence <> 't' AND lower(relname) LIKE lower($1 COLLATE \"C\") "
    "  AND nspname !~ '^(pg_|information_schema$|outboxd$)' ORDER BY 3";

/* A single pattern for LIKE, which matches the table's name in each of the outbox's. */
static const char *table_names_like(struct arena *arena, const struct outbox_config *outbox)
{
    char *like = NULL;
    array_foreach(pattern, outbox->tables.items, outbox->tables.count) {
        const char *name = bare_table_name(arena, *pattern);
        if (like && strcmp(name, bare_table_name(arena, *outbox->tables.items)) != 0)
            return "%";
        like = arena_format(arena, "%s", name);
    }
    for (char *c = like; c && *c; c++)
        if (strchr("*\\ ", *c))
            *c = '%';
    return arena_format(arena, "%%%s%%", like ?: "");
}

static bool is_among(struct found_tenants tenants, int64_t oid)
{
    array_foreach(each, tenants.items, oid ? tenants.count : 0)
        if (each->oid == oid)
            return true;
    return false;
}

bool tenants_discover(struct pg *pg, struct arena *arena, const struct outbox_config *outbox,
                      struct found_tenants *found, struct error *err)
{
    pg_begin(pg);
    pg_queue(pg, "SET LOCAL enable_seqscan = on", NULL);
    PGresult *rows = pg_query(pg, tables_sql, PARAMS(param_text(table_names_like(arena, outbox))), err);
    pg_rollback(pg);
    if (!rows)
        return error_wrap(err, "looking for the tables of %s", outbox->tables.items[0]);
    result_keep(arena, rows);

    size_t most = (size_t)PQntuples(rows);
    struct found_tenants matching = { arena_array(arena, struct found_tenant, most), 0 };
    int64_t *parents = arena_array(arena, int64_t, most);
    for (int row = 0; row < PQntuples(rows); row++) {
        struct tenant tenant = { result_text(rows, row, 0), result_text(rows, row, 1),
                                 result_text(rows, row, 2) };
        parents[matching.count] = result_int(rows, row, 4);
        if (outbox_matches(outbox, tenant.schema, tenant.table))
            matching.items[matching.count++] = (struct found_tenant){ tenant, result_int(rows, row, 3) };
    }
    *found = (struct found_tenants){ arena_array(arena, struct found_tenant, matching.count), 0 };
    array_foreach(each, matching.items, matching.count)
        if (!is_among(matching, parents[each - matching.items]) &&
            outbox_is_narrowed_to(outbox, each->tenant.schema, each->tenant.table))
            found->items[found->count++] = *each;
    return true;
}

static bool stay_connected(struct tenant_tour *tour, struct error *err)
{
    if (tour->lent.conn)
        pg_take_back(tour->pg, &tour->lent);
    tour->lent.conn = NULL;
    if (tour->pg && (tour->pg->broken || !pg_keep_alive(tour->pg, err)))
        pg_free(take(tour->pg));
    tour->pg = tour->pg ?: pg_connect_for(tour->outbox, tour->purpose, err);
    return tour->pg != NULL;
}

struct tenant_tour *tenant_tour_new(const struct outbox_config *outbox, const char *purpose,
                                    struct error *err)
{
    scoped_struct(tenant_tour) tour = allocate(struct tenant_tour, 1);
    *tour = (struct tenant_tour){ outbox, purpose, .arena = arena_new() };
    if (!stay_connected(tour, err) || !tenants_discover(tour->pg, tour->arena, outbox, &tour->tenants, err))
        return NULL;
    if (tour->tenants.count > 0 || !outbox->only_tenant)
        return take(tour);
    error_set(err, FAULT_OUTBOX, "there is no tenant \"%s\"", outbox->only_tenant);
    return NULL;
}

void tenant_tour_free(struct tenant_tour *tour)
{
    if (!tour)
        return;
    if (tour->lent.conn)
        pg_take_back(tour->pg, &tour->lent);
    pg_free(tour->pg);
    arena_free(tour->stop_arena);
    arena_free(tour->arena);
    free(tour);
}

const struct outbox_config *tenant_tour_visit(struct tenant_tour *tour, size_t index, struct error *err)
{
    arena_free(tour->stop_arena);
    tour->stop_arena = arena_new();
    struct outbox_config *own =
        tenant_config(tour->stop_arena, tour->outbox, tour->tenants.items[index].tenant);
    struct pg_options options = pg_options_for(own, NULL);
    if (!stay_connected(tour, err) || !pg_lend(tour->pg, &tour->lent, &options, err))
        return NULL;
    own->lent_connection = &tour->lent;
    return own;
}

bool tenant_may_have_rows(const struct outbox_config *tenant)
{
    scoped_struct(arena) arena = arena_new();
    struct pg *pg = tenant->lent_connection;
    struct error unimportant;
    const char *sql = arena_format(arena, "SELECT FROM %s WHERE (%s) LIMIT 1", tenant->table.text,
                                   sql_fragment(arena, tenant->pending.text));
    pg_begin(pg);
    scoped(PGresult) first = pg_query(pg, sql, NULL, &unimportant);
    pg_rollback(pg);
    return !first || PQntuples(first) > 0;
}
