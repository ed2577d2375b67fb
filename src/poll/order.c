#include "poll/order.h"

/* SQL that puts rows which tie in insertion order, as far as PostgreSQL can tell. */
static const char *tie_breakers(const struct poller *poller)
{
    const struct table *table = poller->mapping->table;
    bool by_transaction_time = false;
    if (table_is_unique_on(table, poller->order))
        return "";
    array_foreach(column, poller->order.items, poller->order.count) {
        if ((*column)->counts_up)
            return "";
        by_transaction_time |= (*column)->is_transaction_time;
    }
    array_foreach(column, table->columns.items, table->columns.count)
        if ((*column)->counts_up)
            return arena_format(poller->arena, ", %s.%s", table->alias, (*column)->sql);
    return by_transaction_time ? ", cmin::text::int8, ctid" : ", age(xmin) DESC, cmin::text::int8, ctid";
}

/* Each writer draws from a block of its own, so two that take turns on a key give it 1, 51, 2, 52. */
static bool check_default_order(const struct poller *poller, struct error *err)
{
    const struct outbox_config *config = poller->config;
    const struct table *table = poller->mapping->table;
    const struct column *id = poller->order.count > 0 ? poller->order.items[0] : NULL;
    if (!id || !id->uneven_sequence || config->order_by.count > 0 || config->ordering == ORDERING_NONE ||
        !mapping_part(poller->mapping, ROLE_KEY))
        return true;
    error_set(err, FAULT_OUTBOX, "%s: needed, since %s %s, and so may not rise in the order of writing",
              config->order_by.where, id->sql, id->uneven_sequence);
    const struct column *better = table_likely_order(table);
    const char *advice =
        better
            ? arena_format(poller->arena, "add \"order_by: %s\"", better->name)
            : arena_format(poller->arena,
                           "run ALTER TABLE %s ADD outbox_seq bigint GENERATED ALWAYS AS IDENTITY, and add "
                           "\"order_by: outbox_seq\"",
                           table->sql);
    return error_hint(err, "%s; or, if each key's ids do rise, \"order_by: %s\"", advice, id->name);
}

bool order_choose(struct poller *poller, struct error *err)
{
    const struct outbox_config *config = poller->config;
    const struct mapping *mapping = poller->mapping;
    if (mapping->id.count == 1 && type_is_integer(mapping->id.items[0]->type))
        poller->order = mapping->id;
    if (config->order_by.count > 0 &&
        !table_find_columns(mapping->table, poller->arena, config->order_by, &poller->order, err))
        return false;
    if (!check_default_order(poller, err))
        return false;

    poller->order_sql = "";
    if (poller->order.count > 0) {
        const char *prefix = arena_format(poller->arena, "%s.", mapping->table->alias);
        const char *ties = tie_breakers(poller);
        poller->order_has_ties = strstr(ties, "cmin");
        poller->order_sql = arena_format(poller->arena, "ORDER BY %s%s",
                                         columns_sql(poller->arena, poller->order, prefix), ties);
    } else if (config->ordering == ORDERING_KEY) {
        error_set(err, FAULT_OUTBOX, "%s: needed, since the table's id is not one integer column",
                  config->order_by.where);
        return error_hint(err, "name the column that tells when a row was written: \"order_by: created_at\"");
    }
    return true;
}
