#include "source/neighbours.h"

#include <strings.h>

#include "config/tenants.h"
#include "source/mapping.h"

enum {
    /* More connection strings than this, with one name for the database and the table, are shards. */
    MOST_ASKED = 8,
};

#define DESCENDANTS_SQL                                        \
    "WITH RECURSIVE below (oid) AS (SELECT %s::regclass::oid " \
    "    UNION SELECT inhrelid FROM pg_inherits JOIN below ON inhparent = below.oid) SELECT oid FROM below"

static const char family_sql[] = "WITH RECURSIVE above (oid) AS (SELECT $1 UNION SELECT inhparent FROM "
                                 "pg_inherits JOIN above ON inhrelid = above.oid), "
                                 "    below (oid) AS (SELECT $1 UNION SELECT inhrelid FROM pg_inherits JOIN "
                                 "below ON inhparent = below.oid) "
                                 "SELECT oid, relname::text, oid NOT IN (TABLE above) FROM pg_class WHERE "
                                 "oid IN (TABLE above UNION TABLE below)";

/* A physical copy has its original's system identifier, but not its time of starting. */
static const char database_sql[] =
    "SELECT extract(epoch FROM pg_postmaster_start_time()) || current_database()";

struct search {
    struct pg *pg;
    struct arena *arena;
    const struct outbox_config *config;
    const struct table *table;
    const PGresult *family;
};

bool outboxes_may_share_a_database(const struct outbox_config *a, const struct outbox_config *b)
{
    const char *ours = property_value(a->postgres, "dbname");
    const char *theirs = property_value(b->postgres, "dbname");
    return !ours || !theirs || strcmp(ours, theirs) == 0;
}

static bool may_be_neighbour(const struct search *s, const struct outbox_config *other)
{
    if (!other->sent.text || outbox_has_tenants(other) || strcmp(other->name, s->config->name) == 0 ||
        !outboxes_may_share_a_database(other, s->config))
        return false;
    const char *name = bare_table_name(s->arena, other->table.text);
    for (int row = 0; row < PQntuples(s->family); row++)
        if (strcasecmp(name, result_text(s->family, row, 1)) == 0 ||
            strcmp(other->table.text, result_text(s->family, row, 1)) == 0)
            return true;
    return false;
}

/* Another role may have another search_path, so the table is looked up as that outbox would. */
static const struct table *ask_its_server(const struct search *s, const struct outbox_config *other)
{
    struct error its_own;
    struct pg_options options = pg_options_for(other, s->pg->stop);
    options.purpose = s->config->name;
    options.timeout = 2 * SECOND;
    options.is_hasty = true;
    pg_queue(s->pg, "SET LOCAL idle_in_transaction_session_timeout = '1min'", NULL);
    scoped(PGresult) ours = pg_query(s->pg, database_sql, NULL, &its_own);
    if (!ours)
        return NULL;

    usec_t started = clock_now();
    const struct table *table = NULL;
    scoped_struct(pg) pg = pg_connect(&options, &its_own);
    scoped(PGresult) theirs = pg ? pg_query(pg, database_sql, NULL, &its_own) : NULL;
    if (theirs && slice_equal(result_bytes(ours, 0, 0), result_bytes(theirs, 0, 0))) {
        pg_begin(pg);
        table = table_locate(pg, s->arena, other->table.text, &its_own);
        pg_rollback(pg);
    }
    /* Its server's silence is not this outbox's trouble. */
    s->pg->deadline += clock_now() - started;
    return table;
}

static const struct table *table_of(const struct search *s, const struct outbox_config *other, bool may_ask)
{
    struct error its_own;
    if (!config_same_properties(&other->postgres, &s->config->postgres))
        return may_ask ? ask_its_server(s, other) : NULL;
    return strcmp(other->table.text, s->config->table.text) == 0
               ? s->table
               : table_locate(s->pg, s->arena, other->table.text, &its_own);
}

static void add_if_related(const struct search *s, const struct outbox_config *other,
                           const struct table *table, struct neighbours *found)
{
    for (int row = 0; table && row < PQntuples(s->family); row++) {
        if (!slice_equal(table->oid.bytes, result_bytes(s->family, row, 0)))
            continue;
        const char *pending = arena_format(s->arena, "(%s)", sql_fragment(s->arena, other->pending.text));
        const char *selects = result_bool(s->family, row, 2)
                                  ? arena_format(s->arena, "(tableoid IN (" DESCENDANTS_SQL ") AND %s)",
                                                 pg_quote_text(s->pg, s->arena, table->sql), pending)
                                  : pending;
        found->items[found->count++] = (struct neighbour){ other, pending, selects };
    }
}

static void add_if_tenant(const struct search *s, const struct outbox_config *other, struct neighbours *found)
{
    struct tenant tenant = { .label = s->table->sql };
    if (strcmp(other->name, s->config->name) != 0 &&
        config_same_properties(&other->postgres, &s->config->postgres) &&
        table_name_split(s->arena, tenant.label, &tenant.schema, &tenant.table) &&
        outbox_matches(other, tenant.schema, tenant.table))
        add_if_related(s, tenant_config(s->arena, other, tenant), s->table, found);
}

bool neighbours_find(struct pg *pg, struct arena *arena, const struct outbox_config *config,
                     const struct table *table, struct neighbours *found, struct error *err)
{
    const struct outbox_configs *all = config->all;
    *found = (struct neighbours){ .items = arena_array(arena, struct neighbour, all->count) };
    if (all->count == 1)
        return true;
    scoped(PGresult) family = pg_query(pg, family_sql, PARAMS(table->oid), err);
    if (!family)
        return false;
    struct search search = { pg, arena, config, table, family };
    size_t elsewhere = 0;
    array_foreach(other, all->items, all->count)
        elsewhere +=
            may_be_neighbour(&search, other) && !config_same_properties(&other->postgres, &config->postgres);
    array_foreach(other, all->items, all->count)
        if (outbox_has_tenants(other))
            add_if_tenant(&search, other, found);
        else if (may_be_neighbour(&search, other))
            add_if_related(&search, other, table_of(&search, other, elsewhere <= MOST_ASKED), found);
    /* Of the errors that were passed over, this brings out those of our own connection. */
    return pg_execute(pg, "SELECT", NULL, err);
}

const char *neighbours_select(struct arena *arena, struct neighbours neighbours)
{
    struct writer writer;
    FILE *out = writer_open(&writer);
    array_foreach(neighbour, neighbours.items, neighbours.count)
        fprintf(out, " OR %s", neighbour->selects);
    scoped(char) alternatives = writer_close(&writer);
    return arena_format(arena, "(false%s)", alternatives);
}
