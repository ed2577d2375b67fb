#include "wal/relations.h"

/* The table may have been renamed or made anew since, and polling would see its children's rows too. */
static const char is_outbox_sql[] =
    "WITH RECURSIVE line (oid) AS ("
    "  SELECT $1::oid UNION SELECT inhparent FROM pg_inherits JOIN line ON inhrelid = line.oid) "
    "SELECT format('%I.%I', $2, $3) = $4 OR $4::regclass IN (SELECT oid FROM line)";

/* The log can show a new table before the catalog does. Its lock, which this waits for, lasts until both do.
 */
static const char await_table_sql[] =
    "SELECT pg_relation_size($1::oid) WHERE NOT EXISTS (SELECT FROM pg_class WHERE oid = $1::oid)";

struct relation *relations_find(const struct relations *relations, Oid oid)
{
    struct relation *relation;
    HASH_FIND(hh, relations->first, &oid, sizeof oid, relation);
    return relation;
}

void relations_clear(struct relations *relations)
{
    HASH_CLEAR(hh, relations->first);
}

static bool is_unchanged(const struct layout *layout, struct pgoutput message)
{
    if (!layout || layout->count != message.count)
        return false;
    array_foreach(known, layout->columns, layout->count) {
        struct pgoutput_column column = pgoutput_next_column(&message.body);
        if (column.type != known->type || strcmp(column.name, known->name) != 0)
            return false;
    }
    return true;
}

static struct layout *layout_new(struct arena *arena, struct pgoutput message)
{
    struct layout *layout = arena_array(arena, struct layout, 1);
    layout->columns = arena_array(arena, struct pgoutput_column, message.count);
    layout->count = message.count;
    array_foreach(column, layout->columns, layout->count) {
        *column = pgoutput_next_column(&message.body);
        column->name = arena_copy(arena, slice_of(column->name)).data;
    }
    return layout;
}

static bool ask_catalog(const struct relations *relations, const struct pgoutput *message, bool *is_outbox,
                        struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    struct param oid = param_int8(arena, message->relation);
    if (!pg_execute(relations->pg, await_table_sql, PARAMS(oid), err))
        return error_wrap(err, "waiting for the commit of new table \"%s\"", message->name);
    scoped(PGresult) answer = pg_query(
        relations->pg, is_outbox_sql,
        PARAMS(oid, param_text(message->schema), param_text(message->name), param_text(relations->table)),
        err);
    *is_outbox = answer && result_bool(answer, 0, 0);
    return answer != NULL;
}

bool relations_learn(struct relations *relations, const struct pgoutput *message, struct error *err)
{
    struct relation *relation = relations_find(relations, message->relation);
    if (!relation) {
        relation = arena_array(relations->arena, struct relation, 1);
        relation->oid = message->relation;
        HASH_ADD(hh, relations->first, oid, sizeof relation->oid, relation);
    }
    /* The server introduces a table again after every vacuum. */
    if (is_unchanged(relation->layout, *message))
        return true;

    bool is_outbox = relation->layout != NULL;
    if (!is_outbox && !ask_catalog(relations, message, &is_outbox, err))
        return false;
    if (!is_outbox)
        return true;
    relation->layout = layout_new(relations->arena, *message);
    relation->values = arena_array(relations->arena, struct slice, message->count);
    return true;
}
