#include "service/neighbours.h"

#include "config/tenants.h"
#include "source/neighbours.h"

static struct outbox_configs outboxes_of(const struct config *config)
{
    return config->outbox_count ? *config->outboxes->all : (struct outbox_configs){ 0 };
}

void neighbours_carry_over(const struct config *old, struct config *new)
{
    array_foreach(outbox, new->outboxes, new->outbox_count)
        array_foreach(before, old->outboxes, old->outbox_count)
            if (strcmp(before->name, outbox->name) == 0)
                outbox->neighbours_version = before->neighbours_version;
}

static bool has_its_like_in(struct outbox_configs others, const struct outbox_config *outbox)
{
    array_foreach(other, others.items, others.count)
        if (config_same_rows(outbox, other))
            return true;
    return false;
}

/* False if that cannot be known now. A table that is missing has none. */
static bool ask_for_neighbours(struct arena *arena, const struct outbox_config *outbox,
                               const struct stop *stop, struct neighbours *found)
{
    struct error err;
    struct pg_options options = pg_options_for(outbox, stop);
    options.purpose = "reload";
    options.only_reads = true;
    scoped_struct(pg) pg = outbox_has_tenants(outbox) ? NULL : pg_connect(&options, &err);
    if (!pg)
        return false;
    pg_begin(pg);
    const struct table *table = table_locate(pg, arena, outbox->table.text, &err);
    bool is_known = table ? neighbours_find(pg, arena, outbox, table, found, &err) : err.kind != FAULT_OUTAGE;
    pg_rollback(pg);
    return is_known;
}

/* The polled outboxes of the new config that would carry on. */
struct unchanged {
    struct outbox_config **items;
    size_t count;
};

static bool may_concern_any(const struct outbox_config *changed, const struct unchanged *unchanged)
{
    array_foreach(outbox, unchanged->items, unchanged->count)
        if (outboxes_may_share_a_database(*outbox, changed))
            return true;
    return false;
}

static void note_change(const struct outbox_config *changed, struct unchanged *unchanged,
                        const struct stop *stop)
{
    scoped_struct(arena) arena = arena_new();
    struct neighbours found = { 0 };
    bool is_known = ask_for_neighbours(arena, changed, stop, &found);
    for (size_t i = unchanged->count; i-- > 0;) {
        struct outbox_config *outbox = unchanged->items[i];
        bool is_neighbour = !is_known && outboxes_may_share_a_database(outbox, changed);
        array_foreach(neighbour, found.items, found.count)
            is_neighbour |= strcmp(neighbour->config->name, outbox->name) == 0;
        if (is_neighbour) {
            outbox->neighbours_version++;
            unchanged->items[i] = unchanged->items[--unchanged->count];
        }
    }
}

static void note_missing(struct outbox_configs these, struct outbox_configs among,
                         struct unchanged *unchanged, const struct stop *stop)
{
    array_foreach(outbox, these.items, these.count)
        if (outbox->sent.text && !stop_requested(stop) && !has_its_like_in(among, outbox) &&
            may_concern_any(outbox, unchanged))
            note_change(outbox, unchanged, stop);
}

void neighbours_note_changes(const struct config *old, struct config *new, const struct stop *stop)
{
    scoped_struct(arena) arena = arena_new();
    struct unchanged unchanged = { .items = arena_array(arena, struct outbox_config *, new->outbox_count) };
    array_foreach(outbox, new->outboxes, new->outbox_count)
        array_foreach(before, old->outboxes, old->outbox_count)
            if (outbox->sent.text && config_same_outbox(before, outbox))
                unchanged.items[unchanged.count++] = outbox;
    note_missing(outboxes_of(old), outboxes_of(new), &unchanged, stop);
    note_missing(outboxes_of(new), outboxes_of(old), &unchanged, stop);
}
