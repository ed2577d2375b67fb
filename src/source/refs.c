#include "source/refs.h"

#include <endian.h>
#include <xxhash.h>

#define PIECE(member) offsetof(struct row_ref, member), sizeof((struct row_ref *)NULL)->member

static const struct {
    size_t offset;
    size_t size;
    Oid type;
    Oid array_type;
} pieces[REF_COLUMN_COUNT] = {
    { PIECE(table), TYPE_OID, TYPE_OID_ARRAY },
    { PIECE(place), TYPE_TID, TYPE_TID_ARRAY },
    { PIECE(version), TYPE_XID, TYPE_XID_ARRAY },
    { PIECE(file), TYPE_OID, TYPE_OID_ARRAY },
};

struct row_ref ref_read(const PGresult *result, int row)
{
    struct row_ref ref;
    for (int piece = 0; piece < REF_COLUMN_COUNT; piece++)
        memcpy((char *)&ref + pieces[piece].offset, PQgetvalue(result, row, piece), pieces[piece].size);
    return ref;
}

struct slice ref_tableoid(const struct row_ref *ref)
{
    return (struct slice){ ref->table, sizeof ref->table };
}

struct slice ref_ctid(const struct row_ref *ref)
{
    return (struct slice){ ref->place, sizeof ref->place };
}

const char *refs_select(const struct table *table, struct arena *arena, const char *columns,
                        const char *ending)
{
    return arena_format(
        arena,
        "SELECT " POSITION ", found.* FROM ROWS FROM (unnest($2), unnest($3), unnest($4), unnest($5)) WITH "
        "ORDINALITY AS \"outboxd refs\" (" REF_COLUMNS ", " POSITION "), LATERAL (SELECT %s FROM %s AS %s "
        "WHERE tableoid = \"outboxd tableoid\" AND ctid = \"outboxd ctid\" AND xmin = \"outboxd xmin\" "
        "AND " REF_FILE " = \"outboxd file\" %s OFFSET 0) AS found",
        columns, table->sql, table->alias, ending);
}

void refs_bind(struct arena *arena, struct slices refs, struct param *params)
{
    for (int piece = 0; piece < REF_COLUMN_COUNT; piece++) {
        struct array_param array = array_param_new(arena, pieces[piece].array_type, pieces[piece].type,
                                                   refs.count, refs.count * pieces[piece].size);
        array_foreach(ref, refs.items, refs.count)
            array_param_add(&array, (struct slice){ ref->data + pieces[piece].offset, pieces[piece].size });
        params[piece] = array.param;
    }
}

struct slices refs_of(struct arena *arena, struct selection events)
{
    struct slices refs = { arena_array(arena, struct slice, events.count), events.count };
    for (size_t i = 0; i < events.count; i++)
        refs.items[i] = row_ref_bytes(&events.events[i]->ref);
    return refs;
}

static void bind_events(const struct supply *supply, struct arena *arena, struct selection events,
                        struct param *params)
{
    (void)supply;
    refs_bind(arena, refs_of(arena, events), params);
}

struct supply refs_supply(const struct mapping *mapping, struct arena *arena)
{
    return (struct supply){ .sql = refs_select(mapping->table, arena, mapping->carried, ""),
                            .bind = bind_events };
}

static uint64_t hash_of(struct slice value, uint64_t seed)
{
    return XXH3_64bits_withSeed(value.data, value.size, seed);
}

bool mapping_print(struct pg *pg, const struct mapping *mapping, uint32_t *print, struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    const char *values = "";
    array_foreach(part, mapping->parts, mapping->part_count)
        if (part->role == ROLE_TOPIC || part->role == ROLE_KEY || part->role == ROLE_PAYLOAD)
            values = arena_format(arena, "%s %d %s", values, part->role, part->sql ?: part->constant.data);
    scoped(PGresult) types =
        pg_query(pg,
                 "SELECT string_agg(atttypid || ' ' || atttypmod, ',' ORDER BY attnum), "
                 "       to_regclass($3) = $1 FROM pg_attribute "
                 "WHERE attrelid = $1 AND attnum > 0 AND strpos(lower($2), lower(attname)) > 0",
                 PARAMS(mapping->table->oid, param_text(values), param_text(mapping->table->sql)), err);
    if (types)
        *print = (uint32_t)hash_of(result_bytes(types, 0, 0), hash_of(slice_of(values), 0));
    /* Its ids count anew, and only a new mapping gives its records another source. */
    return types &&
           (result_bool(types, 0, 1) || error_set(err, FAULT_OUTBOX, "the table has been made anew"));
}

static bool is_stored(const struct mapping *mapping, enum role role)
{
    const struct part *part = mapping_part(mapping, role);
    return part && part->column;
}

/* Where ids repeat, everything that is sent counts as the id. */
static uint64_t id_of(const struct event *event, uint64_t label)
{
    if (event->has_unique_id)
        return label;
    uint64_t id = label ^ event->print.content;
    array_foreach(header, event->record.headers, event->record.header_count)
        id = hash_of(header->value, hash_of(header->name, id));
    return id;
}

/*
 * Markers and dead letters store these. In the identity, a unique id stands for the ctid, which a rewrite
 * changes. The content counts too, because a failover can reuse transaction ids; computed content is left
 * out, as it may differ each time.
 */
void event_identify(struct event *event, const struct mapping *mapping, uint32_t print)
{
    bool has_id = mapping->id.count > 0;
    struct row_ref ref = event->ref;
    if (mapping->id_is_unique)
        memset(ref.place, 0, sizeof ref.place);
    uint64_t label = hash_of(event->label, 0);
    uint64_t key = hash_of(event->record.key, 0);
    uint64_t payload = hash_of(event->record.payload, 0);
    const uint64_t version[] = {
        htole64(XXH3_64bits(&ref, has_id ? offsetof(struct row_ref, file) : sizeof ref)),
        htole64(label),
        htole64(is_stored(mapping, ROLE_KEY) ? key : 0),
        htole64(is_stored(mapping, ROLE_PAYLOAD) ? payload : 0),
    };
    const uint64_t content[] = { htole64(hash_of(event->record.topic, 0)), htole64(key), htole64(payload) };

    event->has_unique_id = mapping->id_is_unique;
    event->print = (struct fingerprint){ .identity = XXH3_128bits(version, sizeof version).high64,
                                         .content = XXH3_64bits(content, sizeof content),
                                         .mapping = print };
    event->print.id = has_id ? id_of(event, label) : 0;
}
