#include "config/sources.h"

#include <ctype.h>

#define SLOT_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789_"

enum {
    MAX_NAME_BYTES = 63, /* PostgreSQL cuts a longer name short */
};

static bool check_poll(const struct binding *binding, const struct outbox_config *outbox)
{
    static const char *const wal_keys[] = { "wal.slot", "wal.publication", "wal.backfill", "wal.messages" };
    array_foreach(key, wal_keys, LENGTH(wal_keys)) {
        if (binding_has(binding, *key)) {
            binding_refuse(binding, *key, "this needs \"source: wal\"");
            return error_hint(binding->err, "add that, or remove this");
        }
    }
    return (outbox->pending.text || binding_require(binding, "pending")) &&
           (outbox->sent.text || binding_require(binding, "sent"));
}

static bool refuse_with_wal(const struct binding *binding, const char *key, const char *reason)
{
    binding_refuse(binding, key, "\"source: wal\" %s", reason);
    return error_hint(binding->err, "remove this, or use \"source: poll\"");
}

static bool check_wal_keys(const struct binding *binding, const struct outbox_config *outbox)
{
    static const struct {
        const char *key;
        const char *reason;
    } unused[] = {
        { "pending", "sends every insert; wal.backfill chooses among the rows that exist" },
        { "sent", "never writes to the table" },
        { "dead", "never writes to the table" },
        { "cleanup.column", "never writes to the table" },
        { "cleanup.after", "never writes to the table" },
        { "order_by", "sends in the order of commits" },
        { "lanes", "reads a single stream" },
        { "listen", "does not poll" },
    };
    array_foreach(it, unused, LENGTH(unused)) {
        if (binding_has(binding, it->key))
            return refuse_with_wal(binding, it->key, it->reason);
    }
    if (outbox->ordering == ORDERING_NONE)
        return refuse_with_wal(binding, "ordering", "sends in the order of commits");
    if (outbox->pooled == POOLING_ON)
        return refuse_with_wal(binding, "pooled", "needs a direct connection");
    if (outbox->delivery == DELIVERY_EXACTLY_ONCE)
        return refuse_with_wal(binding, "delivery", "delivers at least once");
    return true;
}

static const char *default_wal_name(struct arena *arena, const char *outbox_name)
{
    char *legal = arena_alloc(arena, MAX_NAME_BYTES + 1);
    char *end = stpcpy(legal, "outboxd_");
    for (const char *c = outbox_name; *c && end < legal + MAX_NAME_BYTES; c++) {
        bool continues_character = (*c & 0xc0) == 0x80;
        char lower = (char)tolower((unsigned char)*c);
        if (strchr(SLOT_CHARACTERS, lower))
            *end++ = lower;
        else if (!continues_character)
            *end++ = '_';
    }
    *end = '\0';
    return legal;
}

static bool check_wal_names(const struct binding *binding, const struct wal_config *wal)
{
    if (strlen(wal->slot) > MAX_NAME_BYTES || wal->slot[strspn(wal->slot, SLOT_CHARACTERS)]) {
        binding_refuse(binding, "wal.slot", "this is not a legal name for a slot");
        return error_hint(binding->err, "use at most %d of a-z, 0-9 and _", MAX_NAME_BYTES);
    }
    if (strlen(wal->publication) > MAX_NAME_BYTES)
        return binding_refuse(binding, "wal.publication", "a name has at most %d bytes", MAX_NAME_BYTES);
    return true;
}

bool finish_source(const struct binding *binding, struct outbox_config *outbox)
{
    struct wal_config *wal = &outbox->wal;
    wal->slot = wal->slot ?: default_wal_name(binding->arena, outbox->name);
    wal->publication = wal->publication ?: default_wal_name(binding->arena, outbox->name);
    if (outbox->source == SOURCE_POLL)
        return check_poll(binding, outbox);
    return check_wal_keys(binding, outbox) && check_wal_names(binding, wal);
}
