#include "wal/relations.h"

#include "observe/log.h"
#include "wal/encoding.h"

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
        if (column.type != known->type || strcmp(column.name, known->logged_name) != 0)
            return false;
    }
    return true;
}

static struct layout *read_layout(struct pg *pg, struct arena *arena, struct pgoutput message,
                                  struct error *err)
{
    struct layout *layout = layout_new(arena, message.count);
    array_foreach(column, layout->columns, layout->count)
        if (!layout_name_column(pg, arena, column, pgoutput_next_column(&message.body), err))
            return NULL;
    return layout;
}

/* `doubt` is set for a table whose rows should become dead letters. */
static bool is_taken(const struct relations *relations, const struct pgoutput *message, uint32_t xid,
                     bool *taken, const char **doubt, struct error *err)
{
    struct pg *pg = relations->pg;
    scoped_struct(arena) arena = arena_new();
    struct logged_table table = { .oid = message->relation, .xid = xid };
    table.schema = encoding_read_name(pg, arena, message->schema, err);
    table.name = table.schema ? encoding_read_name(pg, arena, message->name, err) : NULL;
    table.layout = table.name ? read_layout(pg, arena, *message, err) : NULL;
    enum kinship kinship;
    if (!table.layout || !kinship_find(pg, relations->config, relations->table, &table, &kinship, err))
        return false;

    *taken = kinship != KINSHIP_NONE;
    if (kinship == KINSHIP_FORMER)
        log_info("table %s.%s has been dropped or detached, and is taken for a child of the outbox's",
                 table.schema, table.name);
    if (kinship == KINSHIP_DOUBTFUL)
        *doubt = arena_format(relations->arena,
                              "table %s.%s has been dropped or detached, and may or may not have been a "
                              "child of the outbox's",
                              table.schema, table.name);
    return true;
}

bool relations_learn(struct relations *relations, const struct pgoutput *message, uint32_t xid,
                     struct error *err)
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

    bool taken = relation->layout != NULL;
    const char *doubt = taken ? relation->layout->doubt : NULL;
    if (!taken && !is_taken(relations, message, xid, &taken, &doubt, err))
        return false;
    if (!taken)
        return true;
    relation->layout = read_layout(relations->pg, relations->arena, *message, err);
    if (!relation->layout)
        return false;
    relation->layout->doubt = doubt;
    relation->values = arena_array(relations->arena, struct slice, message->count);
    return true;
}
