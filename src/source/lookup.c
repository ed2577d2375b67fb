#include "source/lookup.h"

#include "config/sources.h"
#include "source/refs.h"

enum {
    PAGE_ROWS = 1000,
};

struct lookup *lookup_open(const struct outbox_config *config, const char *purpose,
                           struct stored_position position, struct error *err)
{
    struct arena *arena = arena_new();
    scoped_struct(lookup) lookup = arena_array(arena, struct lookup, 1);
    *lookup = (struct lookup){ arena, pg_connect_for(config, purpose, err), .position = position };
    if (!lookup->pg)
        return NULL;
    pg_begin_snapshot(lookup->pg);
    lookup->mapping = mapping_new(lookup->pg, arena, config, err);
    return lookup->mapping && source_kind_of(config)->prepare_lookup(lookup, err) ? take(lookup) : NULL;
}

void lookup_free(struct lookup *lookup)
{
    if (!lookup)
        return;
    PQclear(lookup->page);
    if (lookup->pg)
        pg_rollback(lookup->pg);
    pg_free(lookup->pg);
    arena_free(lookup->arena);
}

/* The transaction may last for as long as it keeps moving. */
static PGresult *ask(struct lookup *lookup, const char *sql, struct error *err)
{
    lookup->pg->deadline = clock_now() + lookup->pg->timeout;
    return pg_query(lookup->pg, sql, NULL, err);
}

static const char *rows_sql(const struct lookup *lookup, const char *condition)
{
    const struct table *table = lookup->mapping->table;
    return arena_format(lookup->arena, "FROM %s AS %s WHERE (%s)", table->sql, table->alias, condition);
}

bool lookup_select(struct lookup *lookup, const char *condition, const char *order_sql, struct error *err)
{
    if (lookup->is_selecting)
        pg_queue(lookup->pg, "CLOSE found", NULL);
    PQclear(take(lookup->page));
    scoped(PGresult) declared =
        ask(lookup,
            arena_format(lookup->arena,
                         "DECLARE found NO SCROLL CURSOR FOR SELECT " REF_SELECT ", (%s)::int8 %s %s",
                         lookup->standing_sql, rows_sql(lookup, condition), order_sql),
            err);
    return lookup->is_selecting = declared != NULL;
}

bool lookup_count(struct lookup *lookup, const char *condition, int64_t *count, struct error *err)
{
    scoped(PGresult) counted =
        ask(lookup, arena_format(lookup->arena, "SELECT count(*) %s", rows_sql(lookup, condition)), err);
    *count = counted ? result_int(counted, 0, 0) : 0;
    return counted != NULL;
}

bool lookup_next(struct lookup *lookup, struct batch *batch, enum standing **standings, struct error *err)
{
    const struct mapping *mapping = lookup->mapping;
    if (!lookup->page || lookup->next_row == PQntuples(lookup->page)) {
        PQclear(lookup->page);
        lookup->next_row = 0;
        if (!(lookup->page = ask(lookup, arena_format(batch->arena, "FETCH %d FROM found", PAGE_ROWS), err)))
            return false;
    }
    batch_reserve(batch, (size_t)(PQntuples(lookup->page) - lookup->next_row));
    *standings = arena_array(batch->arena, enum standing, batch->count);
    for (size_t i = 0; i < batch->count; i++) {
        batch->events[i].ref = ref_read(lookup->page, lookup->next_row + (int)i);
        (*standings)[i] =
            (enum standing)result_int(lookup->page, lookup->next_row + (int)i, REF_COLUMN_COUNT);
    }
    if (batch->count == 0)
        return true;

    lookup->pg->deadline = clock_now() + lookup->pg->timeout;
    struct computation computation =
        computation_start(lookup->pg, mapping, refs_supply(mapping, batch->arena), batch,
                          mapping->config->batch_bytes / PAGE_ROWS);
    if (!compute_small(&computation, err) || !compute_large(&computation, err))
        return false;
    lookup->next_row += (int)batch->count;
    return batch->count > 0 ||
           error_set(err, FAULT_OUTBOX, "a row's values differ each time that they are computed");
}

/* The server reads a bare literal as the type of the other side, so an index serves, or refuses it. */
static const char *unless_refused(struct lookup *lookup, const char *condition)
{
    struct error no_such_value;
    const char *sql = arena_format(lookup->arena, "SELECT %s LIMIT 0", rows_sql(lookup, condition));
    scoped(PGresult) none = pg_try(lookup->pg, sql, NULL, &no_such_value);
    return none || no_such_value.kind == FAULT_OUTAGE ? condition : NULL;
}

static const char *equals(struct lookup *lookup, const char *sql, const char *text)
{
    return arena_format(lookup->arena, "%s = %s", sql, pg_quote_text(lookup->pg, lookup->arena, text));
}

/* Several columns are (a,b) in a row's id, and a:b in an event's. NULL if that cannot be taken apart. */
static const char *equals_each(struct lookup *lookup, struct columns columns, const char *id)
{
    bool is_row = *id == '(' && id[strlen(id) - 1] == ')';
    char *rest = arena_format(lookup->arena, "%.*s", (int)strlen(id) - 2 * is_row, id + is_row);
    const char *condition = "true";
    array_foreach(column, columns.items, columns.count) {
        if (!rest)
            return NULL;
        condition = arena_format(lookup->arena, "%s AND %s", condition,
                                 equals(lookup, (*column)->sql, strsep(&rest, is_row ? "," : ":")));
    }
    return rest || strchr(id, '"') ? NULL : condition;
}

const char *lookup_row_id_sql(struct lookup *lookup, const char *id)
{
    const struct mapping *mapping = lookup->mapping;
    const char *tenant = mapping->config->tenant.label;
    if (tenant && text_starts_with(id, tenant) && id[strlen(tenant)] == ':')
        id += strlen(tenant) + 1;
    if (mapping->id.count <= 1)
        return mapping->id.count ? unless_refused(lookup, equals(lookup, mapping->id.items[0]->sql, id))
                                 : NULL;
    const char *as_written = arena_format(
        lookup->arena, "%s IN (%s, concat_ws(':', %s))", pg_quote_text(lookup->pg, lookup->arena, id),
        mapping_part(mapping, ROLE_LABEL)->sql, columns_sql(lookup->arena, mapping->id, ""));
    return unless_refused(lookup, equals_each(lookup, mapping->id, id) ?: as_written);
}

const char *lookup_event_id_sql(struct lookup *lookup, const char *id)
{
    const struct part *part = mapping_part(lookup->mapping, ROLE_EVENT_ID);
    if (!lookup->mapping->config->event_id.setting.text || !part->sql)
        return NULL;
    return unless_refused(lookup, equals(lookup, part->column ? part->column->sql : part->sql, id));
}

const char *lookup_order_of_ids(const struct lookup *lookup)
{
    const struct mapping *mapping = lookup->mapping;
    if (mapping->id.count != 1 || !type_is_integer(mapping->id.items[0]->type) ||
        mapping->id.items[0]->uneven_sequence)
        return NULL;
    return arena_format(lookup->arena, "ORDER BY %s.%s", mapping->table->alias, mapping->id.items[0]->sql);
}
