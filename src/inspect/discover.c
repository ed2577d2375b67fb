#include "inspect/discover.h"

#include "inspect/layouts.h"

/* Every layout has one of these columns. An archive has its table's shape, and only rows that were sent. */
static const char shortlist_sql[] =
    "SELECT format('%I.%I', n.nspname, c.relname) FROM pg_class c JOIN pg_namespace n ON n.oid = "
    "c.relnamespace "
    "WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition AND n.nspname !~ '^(pg_|information_schema$)' "
    "  AND (n.nspname <> 'outboxd' OR c.relname = 'outbox') "
    "  AND c.relname !~* 'archive$' AND (c.relname ~* 'outbox' OR EXISTS (SELECT FROM pg_attribute "
    "      WHERE attrelid = c.oid AND attname IN ('payload', 'body', 'Body', 'Content', "
    "'serialized_event', 'global_position', 'mt_dotnet_type'))) "
    "ORDER BY c.relname !~* 'outbox', 1 LIMIT 1000";

static int compare_candidates(const void *left, const void *right)
{
    const struct candidate *a = left;
    const struct candidate *b = right;
    return (int)b->likelihood - (int)a->likelihood ?: strcmp(a->table->sql, b->table->sql);
}

bool discover_outboxes(struct pg *pg, struct arena *arena, struct candidates *found, struct error *err)
{
    scoped(PGresult) names = pg_query(pg, shortlist_sql, NULL, err);
    if (!names)
        return false;
    *found = (struct candidates){ .items = arena_array(arena, struct candidate, (size_t)PQntuples(names)) };
    for (int row = 0; row < PQntuples(names); row++) {
        pg_begin(pg);
        const struct table *table = table_describe(pg, arena, result_text(names, row, 0), err);
        pg_rollback(pg);
        if (!table && err->kind == FAULT_OUTAGE)
            return false;
        if (table && layout_of(pg, table))
            found->items[found->count++] = (struct candidate){ table, HAS_A_KNOWN_LAYOUT };
        else if (table && strcasestr(table->name, "outbox"))
            found->items[found->count++] = (struct candidate){ table, IS_CALLED_OUTBOX };
        else if (table && table_column(table, "payload"))
            found->items[found->count++] = (struct candidate){ table, HAS_A_PAYLOAD };
    }
    qsort(found->items, found->count, sizeof *found->items, compare_candidates);
    return true;
}
