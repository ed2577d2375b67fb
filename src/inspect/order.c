/* Whether consumers can rely on the order of records, and on their ids. */
#include "inspect/inspection.h"

/* Among the first rows to send, those that repeat an earlier one's values. Negative if a value fails. */
static int64_t count_repeats(struct inspection *in, const char *values)
{
    struct error unimportant;
    const char *sql = arena_format(in->arena,
                                   "SELECT count(*) - count(DISTINCT sample) FROM (SELECT ROW(%s, %s)::text "
                                   "AS sample FROM %s WHERE %s LIMIT %d) AS rows",
                                   mapping_bytes_sql(in->mapping, in->arena, ROLE_TOPIC), values, in->from,
                                   in->unsent, LARGE_TABLE);
    const PGresult *repeats = inspection_try(in, sql, NULL, &unimportant);
    return repeats ? result_int(repeats, 0, 0) : -1;
}

static bool has_counter(const struct table *table)
{
    array_foreach(column, table->columns.items, table->columns.count)
        if ((*column)->counts_up)
            return true;
    return false;
}

static void suggest_counter(const struct table *table)
{
    report_hint(
        "for an exact order, add a counter, which rewrites the table, and set \"order_by: outbox_seq\"");
    report_fix("ALTER TABLE %s ADD outbox_seq bigint GENERATED ALWAYS AS IDENTITY;", table->sql);
}

static void check_ties(struct inspection *in, const char *key)
{
    const struct table *table = in->mapping->table;
    const char *columns = columns_sql(in->arena, in->poller->order, "");
    if (table_is_unique_on(table, in->poller->order) || has_counter(table)) {
        report_finding(in->report, VERDICT_OK, "rows go in the order of %s, and none can tie", columns);
        return;
    }
    int64_t ties = count_repeats(in, arena_format(in->arena, "%s, %s", key, columns));
    if (ties <= 0) {
        report_finding(in->report, ties == 0 ? VERDICT_OK : VERDICT_UNTRIED, "rows go in the order of %s%s",
                       columns, ties == 0 ? ", and no pending rows of one key tie" : "; whether any tie");
        return;
    }
    report_finding(in->report, VERDICT_WARNING,
                   "%s tied on %s with another of the same key; ties go in insertion order only as far as "
                   "PostgreSQL can tell",
                   counted(in->arena, ties, "pending row"), columns);
    suggest_counter(table);
}

static bool turns_clocks_back(struct inspection *in)
{
    struct error unimportant;
    const PGresult *offsets =
        inspection_try(in,
                       "SELECT DISTINCT extract(timezone FROM now() + months * interval '1 month') "
                       "FROM generate_series(0, 11) AS months",
                       NULL, &unimportant);
    return offsets && PQntuples(offsets) > 1;
}

void check_order(struct inspection *in)
{
    if (in->config->ordering == ORDERING_NONE)
        return;
    const char *key = mapping_bytes_sql(in->mapping, in->arena, ROLE_KEY);
    const struct column *first = in->poller->order.items[0];
    if (!key) {
        report_finding(in->report, VERDICT_WARNING, "records have no key, so they keep no order");
        report_hint("set `key` to what an event is about, or say \"ordering: none\"");
    } else if (first->type == TYPE_UUID) {
        report_finding(in->report, VERDICT_WARNING, "rows go in the order of %s, a uuid, which may be random",
                       first->sql);
        report_hint("unless these are of version 7, let `order_by` name a counter or the time of writing");
    } else if (first->uneven_sequence) {
        report_finding(in->report, VERDICT_WARNING, "rows go in the order of %s, which %s", first->sql,
                       first->uneven_sequence);
        suggest_counter(in->mapping->table);
    } else if (first->type == TYPE_TIMESTAMP && turns_clocks_back(in)) {
        report_finding(in->report, VERDICT_WARNING,
                       "rows go in the order of %s, whose hour repeats when the clocks go back", first->sql);
        suggest_counter(in->mapping->table);
    } else {
        check_ties(in, key);
    }
}

void check_event_ids(struct inspection *in)
{
    const struct part *id = mapping_part(in->mapping, ROLE_EVENT_ID);
    if (!id) {
        report_finding(in->report, VERDICT_WARNING,
                       "records have no id header, so consumers cannot tell a duplicate from a new event");
        report_hint("set `event_id` to a value that is unique, or give the table a primary key");
        return;
    }
    in->has_counted_ids = id->column && type_is_integer(id->column->type);
    int64_t repeats = count_repeats(in, mapping_bytes_sql(in->mapping, in->arena, ROLE_EVENT_ID));
    if (repeats > 0)
        report_finding(in->report, VERDICT_WARNING,
                       "ids collide: %s would repeat another's id header in its topic",
                       counted(in->arena, repeats, "row"));
    else if (!in->config->event_id.setting.text && !in->mapping->id_is_unique)
        report_finding(in->report, VERDICT_WARNING, "ids may collide: no unique index covers %s",
                       columns_sql(in->arena, in->mapping->id, ""));
    else
        return;
    report_hint(
        "a consumer that drops duplicates would drop events: set `event_id` to a value that is unique");
}
