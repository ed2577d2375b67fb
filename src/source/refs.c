#include "source/refs.h"

#include <endian.h>
#include <xxhash.h>

static const struct {
    size_t offset;
    size_t size;
    Oid type;
    Oid array_type;
} pieces[REF_COLUMN_COUNT] = {
    { 0, 4, TYPE_OID, TYPE_OID_ARRAY },
    { 4, 6, TYPE_TID, TYPE_TID_ARRAY },
    { 10, 4, TYPE_XID, TYPE_XID_ARRAY },
};

enum {
    PARTITION,
    PLACE,
    WRITER,
};

static struct slice piece_of(const char *ref, int piece)
{
    return (struct slice){ ref + pieces[piece].offset, pieces[piece].size };
}

struct row_ref ref_read(const PGresult *result, int row)
{
    struct row_ref ref;
    for (int piece = 0; piece < REF_COLUMN_COUNT; piece++)
        memcpy(ref.bytes + pieces[piece].offset, PQgetvalue(result, row, piece), pieces[piece].size);
    return ref;
}

struct slice ref_partition(const struct row_ref *ref)
{
    return piece_of(ref->bytes, PARTITION);
}

struct slice ref_place(const struct row_ref *ref)
{
    return piece_of(ref->bytes, PLACE);
}

const char *refs_select(const struct table *table, struct arena *arena, const char *columns,
                        const char *ending)
{
    return arena_format(
        arena,
        "SELECT " POSITION ", found.* FROM ROWS FROM (unnest($2), unnest($3), unnest($4)) WITH "
        "ORDINALITY AS \"outboxd refs\" (" REF_COLUMNS ", " POSITION "), LATERAL (SELECT %s FROM %s AS %s "
        "WHERE tableoid = \"outboxd partition\" AND ctid = \"outboxd place\" AND xmin = \"outboxd writer\" "
        "%s OFFSET 0) AS found",
        columns, table->sql, table->alias, ending);
}

void refs_bind(struct arena *arena, struct slices refs, struct param *params)
{
    for (int piece = 0; piece < REF_COLUMN_COUNT; piece++) {
        struct array_param array = array_param_new(arena, pieces[piece].array_type, pieces[piece].type,
                                                   refs.count, refs.count * pieces[piece].size);
        array_foreach(ref, refs.items, refs.count)
            array_param_add(&array, piece_of(ref->data, piece));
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

static uint64_t hash_if_stored(const struct mapping *mapping, enum role role, struct slice value)
{
    const struct part *part = mapping_part(mapping, role);
    return part && part->column ? XXH3_64bits(value.data, value.size) : 0;
}

/*
 * A unique id survives a rewrite of the table, as a place does not. The content counts too, because a rewrite
 * reuses places and a failover can reuse transaction ids; computed content is left out, as it may differ each
 * time.
 */
struct identity ref_identify(const struct mapping *mapping, const struct event *event)
{
    struct row_ref version = event->ref;
    if (mapping->id_is_unique)
        memset(version.bytes + pieces[PLACE].offset, 0, pieces[PLACE].size);
    const uint64_t words[] = {
        htole64(XXH3_64bits(version.bytes, sizeof version.bytes)),
        htole64(XXH3_64bits(event->label.data, event->label.size)),
        htole64(hash_if_stored(mapping, ROLE_KEY, event->record.key)),
        htole64(hash_if_stored(mapping, ROLE_PAYLOAD, event->record.payload)),
    };
    XXH128_canonical_t hash;
    XXH128_canonicalFromHash(&hash, XXH3_128bits(words, sizeof words));
    struct identity identity;
    memcpy(identity.bytes, hash.digest, sizeof identity.bytes);
    return identity;
}
