#include "cli/findings.h"

#include "cli/tables.h"

enum {
    MOST_ROWS = 100, /* of a table */
};

struct findings *findings_new(void)
{
    struct arena *arena = arena_new();
    struct findings *findings = arena_array(arena, struct findings, 1);
    findings->arena = arena;
    return findings;
}

void findings_free(struct findings *findings)
{
    if (!findings)
        return;
    array_foreach(finding, findings->items, findings->count) {
        json_decref(finding->letter);
        json_decref(finding->records);
    }
    free(findings->items);
    arena_free(findings->arena);
}

static struct slice header_value(const struct record *record, const char *name)
{
    const struct header *header = record_header(record, name);
    return header ? header->value : (struct slice){ 0 };
}

struct finding *findings_add(struct findings *findings, const char *owner, const struct outbox_config *outbox,
                             const struct record *record)
{
    struct arena *arena = findings->arena;
    struct finding *finding = array_push(findings->items, findings->count);
    *finding = (struct finding){ owner,
                                 outbox,
                                 .event_id = arena_copy(arena, header_value(record, "id")),
                                 .source = arena_copy(arena, header_value(record, SOURCE_HEADER)),
                                 .topic = arena_copy(arena, record->topic),
                                 .key = arena_copy(arena, record->key) };
    return finding;
}

/* What follows a colon depends on the config, and not on the table. */
static struct slice table_of(struct slice source)
{
    const char *colon = memchr(source.data, ':', source.size);
    return (struct slice){ source.data, colon ? (size_t)(colon - source.data) : source.size };
}

bool finding_has_source_of(const struct finding *finding, const struct record *record)
{
    struct slice source = header_value(record, SOURCE_HEADER);
    return !source.data || !finding->source.data || slice_equal(table_of(source), table_of(finding->source));
}

struct search {
    struct findings *findings;
    const struct outbox_config *outbox;
    const char *id;
};

static const char *copy_of(struct arena *arena, const char *text)
{
    return arena_copy(arena, slice_of(text)).data;
}

static bool add_matches(const struct search *search, struct lookup *lookup, const char *condition,
                        struct error *err)
{
    struct arena *arena = search->findings->arena;
    struct tenant tenant = lookup->mapping->config->tenant;
    if (!lookup_select(lookup, condition, arena_format(arena, "LIMIT %d", MOST_ROWS), err))
        return false;
    for (;;) {
        scoped_struct(batch) batch = batch_new();
        enum standing *standings;
        if (!lookup_next(lookup, batch, &standings, err))
            return false;
        if (batch->count == 0)
            return true;
        batch_foreach(event, batch) {
            struct finding *finding =
                findings_add(search->findings, search->outbox->name, search->outbox, &event->record);
            finding->tenant = (struct tenant){ copy_of(arena, tenant.schema), copy_of(arena, tenant.table),
                                               copy_of(arena, tenant.label) };
            finding->row = arena_copy(arena, event->label);
            finding->condition = copy_of(arena, condition);
            finding->standing = *standings++;
            finding->flaw = copy_of(arena, event->reason);
        }
    }
}

/* Event ids may have no index, so they are searched only if one may be meant. */
static bool search_table(struct lookup *lookup, void *context, struct error *err)
{
    const struct search *search = context;
    size_t before = search->findings->count;
    const char *by_row = lookup_row_id_sql(lookup, search->id);
    const char *by_event = lookup_event_id_sql(lookup, search->id);
    if (by_row && !add_matches(search, lookup, by_row, err))
        return false;
    if (!by_event)
        return true;
    if (search->findings->count == before)
        return add_matches(search, lookup, by_event, err);
    return !type_is_number(mapping_part(lookup->mapping, ROLE_EVENT_ID)->type) ||
           add_matches(search, lookup,
                       arena_format(lookup->arena, "%s AND (%s) IS NOT TRUE", by_event, by_row), err);
}

bool findings_add_rows(struct findings *findings, const struct outbox_config *outbox, const char *id,
                       usec_t timeout, struct error *err)
{
    return tables_visit(outbox, "find", timeout, search_table, &(struct search){ findings, outbox, id }, err);
}
