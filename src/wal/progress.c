#include "wal/progress.h"

#include <pthread.h>
#include <xxhash.h>

#include "observe/log.h"

#define MAGIC "outboxd bookmark"

/* Someone else's object of that number is neither believed nor touched. */
#define OURS                                                                                           \
    "FROM pg_largeobject_metadata WHERE oid = $1::oid AND CASE "                                       \
    "WHEN pg_get_userbyid(lomowner) = current_user THEN lo_get(oid, 0, length('" MAGIC "')) = '" MAGIC \
    "' END"

static const char read_sql[] =
    "SELECT (SELECT substr(lo_get(oid), length('" MAGIC "') + 1) " OURS "), pg_current_wal_flush_lsn()";
static const char erase_sql[] = "SELECT lo_unlink(oid) " OURS;
static const char write_sql[] = "SELECT lo_from_bytea($1::oid, '" MAGIC "'::bytea || $2)";

struct memory {
    struct place refuted;
    size_t size;
    char bytes[];
};

static pthread_key_t memory_key;

static void create_memory_key(void)
{
    must(pthread_key_create(&memory_key, free) == 0 ? &memory_key : NULL);
}

static struct memory *memory_of_thread(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_memory_key);
    return pthread_getspecific(memory_key);
}

static void remember(struct slice bytes, struct place refuted)
{
    free(memory_of_thread());
    struct memory *memory = must(malloc(sizeof *memory + bytes.size));
    *memory = (struct memory){ refuted, bytes.size };
    memcpy(memory->bytes, bytes.data, bytes.size);
    pthread_setspecific(memory_key, memory);
}

/* In the upper half, which the server's own counter is slow to reach. */
static uint32_t object_of(const struct wal *wal)
{
    const char *slot = wal->config->wal.slot;
    return (uint32_t)XXH3_64bits(slot, strlen(slot)) | UINT32_C(1) << 31;
}

/* During its backfill a slot's position stands still, and tells it from an earlier slot of that name. */
static uint64_t binding_of(const struct wal *wal)
{
    const struct wal_config *config = &wal->config->wal;
    scoped(char) all = text_format("1\n%s\n%s\n%s\n%s%s", config->slot, config->publication,
                                   wal->source.table, config->messages ? "+" : "", config->messages ?: "");
    return XXH3_64bits_withSeed(all, strlen(all), wal->slot.marked ? wal->slot.confirmed : 0);
}

/* Stores the bytes, or for null only removes what is stored. */
static bool store(struct wal *wal, struct pg *pg, struct slice bytes, struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    struct param object = param_int8(arena, object_of(wal));
    pg_begin(pg);
    pg_queue(pg, "SET LOCAL synchronous_commit = local", NULL);
    pg_queue(pg, erase_sql, PARAMS(object));
    if (bytes.data) {
        pg_queue(pg, write_sql, PARAMS(object, { TYPE_BYTEA, bytes }));
        /* Or pg_dump would fail for a role that may not read it. */
        pg_queue(pg, arena_format(arena, "GRANT SELECT ON LARGE OBJECT %u TO PUBLIC", object_of(wal)), NULL);
    }
    bool done = pg_execute(pg, "SELECT", NULL, err) && pg_commit(pg, err);
    pg_rollback(pg);
    if (done)
        wal->stored = (struct stored){ .exists = bytes.data != NULL };
    return done || error_wrap(err, "large object %u, which notes the rows that were sent", object_of(wal));
}

static struct bookmark usable(const struct wal *wal, struct slice bytes, lsn_t log_end)
{
    struct bookmark bookmark = bookmark_decode(bytes, wal->binding);
    const struct memory *memory = memory_of_thread();
    bool is_refuted = memory && bookmark.last.change && place_compare(bookmark.last, memory->refuted) == 0 &&
                      bookmark.last.stamp == memory->refuted.stamp;
    if (is_refuted || bookmark.last.lsn >= log_end)
        bookmark_clear(&bookmark);
    return bookmark;
}

static bool says_more(const struct bookmark *a, const struct bookmark *b)
{
    int order = place_compare(a->last, b->last);
    return order ? order > 0 : a->count != b->count ? a->count < b->count : !b->baseline;
}

bool progress_recall(struct wal *wal, struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    scoped(PGresult) found = pg_query(wal->pg, read_sql, PARAMS(param_int8(arena, object_of(wal))), err);
    /* A role may have been denied large objects. */
    if (!found && pg_error_is(err, SQLSTATE_NO_PRIVILEGE))
        found = pg_query(wal->pg, "SELECT NULL, pg_current_wal_flush_lsn()", NULL, err);
    if (!found)
        return error_wrap(err, "looking for the note of the rows that were sent");

    wal->binding = binding_of(wal);
    const struct memory *memory = memory_of_thread();
    lsn_t log_end = (lsn_t)result_int(found, 0, 1);
    struct slice bytes = result_bytes(found, 0, 0);
    struct bookmark stored = usable(wal, bytes, log_end);
    struct bookmark kept =
        usable(wal, memory ? (struct slice){ memory->bytes, memory->size } : (struct slice){ 0 }, log_end);
    wal->stored = (struct stored){ bytes.data != NULL, stored.last.lsn, XXH3_64bits(bytes.data, bytes.size) };

    bool stored_says_more = says_more(&stored, &kept);
    bookmark_clear(&wal->bookmark);
    bookmark_clear(stored_says_more ? &kept : &stored);
    wal->bookmark = stored_says_more ? stored : kept;
    /* It is still of use if a crash of the server takes the position back. */
    if (!wal->slot.marked && wal->bookmark.last.lsn < wal->slot.confirmed) {
        wal->bookmark.is_proven = true;
        wal->bookmark.count = 0;
    }
    wal->has_sent = wal->bookmark.last.change != 0;
    wal->last_sent = wal->bookmark.last.lsn;
    return true;
}

bool progress_tidy(struct wal *wal, struct error *err)
{
    return !wal->stored.exists || wal->slot.marked || wal->slot.confirmed <= wal->stored.until ||
           store(wal, wal->pg, (struct slice){ 0 }, err);
}

static bool says_more_than_the_slot(const struct wal *wal)
{
    return wal->has_sent && (wal->slot.marked || wal->last_sent >= wal->slot.confirmed);
}

void progress_keep(struct wal *wal, struct pg *pg)
{
    if (!wal->binding)
        return;
    struct bookmark *bookmark = &wal->bookmark;
    struct place refuted = bookmark->is_refuted ? bookmark->last : (struct place){ 0 };
    if (bookmark->is_refuted) {
        bookmark->last = (struct place){ 0 };
        bookmark->count = 0;
        wal->has_sent = false;
    } else {
        bookmark_advance(bookmark, &wal->window);
    }
    scoped_struct(arena) arena = arena_new();
    struct slice bytes = bookmark_encode(bookmark, wal->binding, arena);
    remember(bytes, refuted);

    /* The server may not have taken the last report. */
    struct error err;
    if (pg->broken || (says_more_than_the_slot(wal) && !slot_inspect(pg, wal->config, &wal->slot, &err)))
        return;
    bool is_needed = says_more_than_the_slot(wal) || (wal->slot.marked && bookmark->baseline);
    bool is_stored = wal->stored.exists && wal->stored.hash == XXH3_64bits(bytes.data, bytes.size);
    if ((is_needed ? !is_stored : wal->stored.exists) &&
        !store(wal, pg, is_needed ? bytes : (struct slice){ 0 }, &err) && is_needed)
        log_warn("another relay would repeat some rows: %s", err.message);
}
