#include "source/sample.h"

#include "source/record.h"
#include "source/zone.h"

enum {
    SAMPLE_ROWS = 1000,
};

/* Hibernate keeps a @Lob String in a large object, and may write its number into a text column. */
static const char names_large_object_sql[] = "CASE WHEN octet_length(%1$s) < 11 AND %1$s COLLATE \"C\" ~ "
                                             "'^[0-9]+$' THEN CASE WHEN %1$s::int8 < 2^32 THEN "
                                             "EXISTS (SELECT FROM pg_largeobject_metadata AS \"outboxd "
                                             "object\" WHERE \"outboxd object\".oid = %1$s::oid) "
                                             "END END IS TRUE";

struct sampler {
    struct pg *pg;
    const struct mapping *mapping;
    const char *condition;
    struct arena *arena;
};

/* NULL if the value fails, which is left to the claim to explain. */
static PGresult *sample(const struct sampler *s, const char *value, const char *precondition)
{
    struct error unimportant;
    const struct table *table = s->mapping->table;
    return pg_try(s->pg,
                  arena_format(s->arena, "SELECT %s FROM %s AS %s WHERE %s AND (%s) LIMIT %d", value,
                               table->sql, table->alias, precondition, s->condition, SAMPLE_ROWS),
                  NULL, &unimportant);
}

/* Among good rows, one with a wrong timestamp is just a bad row. */
static bool check_timestamps(const struct sampler *s, struct error *err)
{
    const struct part *part = mapping_part(s->mapping, ROLE_TIMESTAMP);
    if (!part || type_is_time(part->type))
        return true;
    scoped(PGresult) values = sample(s, part->sql, "true");
    const struct misreading *misreading = NULL;
    for (int row = 0; values && row < PQntuples(values); row++)
        if (result_text(values, row, 0) &&
            !(misreading = timestamp_misreading(part, result_text(values, row, 0))))
            return true;
    if (!misreading)
        return true;
    if (!misreading->remedy)
        return zone_refuse(part->where, "the rows' text", s->mapping->unsaid_zone, err);
    error_set(err, FAULT_OUTBOX, "%s: %s", part->where, misreading->reason);
    const char *value = s->mapping->config->timestamp.setting.text;
    return error_hint(err, "write \"timestamp: %s %s\"",
                      part->column ? arena_format(s->arena, "%s::numeric", part->column->as_typed)
                                   : arena_format(s->arena, "(%s)::numeric", value),
                      misreading->remedy);
}

static bool check_payloads(const struct sampler *s, struct error *err)
{
    const struct part *part = mapping_part(s->mapping, ROLE_PAYLOAD);
    if (!part->column || (part->type != TYPE_TEXT && part->type != TYPE_VARCHAR))
        return true;
    scoped(PGresult) are_objects =
        sample(s, arena_format(s->arena, names_large_object_sql, part->column->sql),
               "EXISTS (SELECT FROM pg_largeobject_metadata)");
    if (!are_objects || PQntuples(are_objects) == 0)
        return true;
    for (int row = 0; row < PQntuples(are_objects); row++)
        if (!result_bool(are_objects, row, 0))
            return true;
    error_set(err, FAULT_OUTBOX, "%s: each row's text is the number of a large object, as with JPA's @Lob",
              part->where);
    return error_hint(
        err, "write \"payload: %1$s::oid\" for the content, or \"payload: %1$s::text\" for the number",
        part->column->as_typed);
}

bool sample_check(struct pg *pg, const struct mapping *mapping, struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    const char *condition = mapping->config->pending.text ?: mapping->config->wal.backfill.text ?: "true";
    struct sampler sampler = { pg, mapping, sql_fragment(arena, condition), arena };
    return check_timestamps(&sampler, err) && check_payloads(&sampler, err);
}
