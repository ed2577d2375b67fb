#include "cli/dlq_rows.h"

#include "config/tenants.h"
#include "postgres/schema.h"
#include "source/encoder.h"
#include "source/json_rows.h"

struct row_computer {
    struct arena *arena;
    struct outbox_config outbox;
    struct pg *pg;
    const struct mapping *mapping;
};

struct row_computer *row_computer_new(const struct outbox_config *outbox, const char *topic)
{
    struct arena *arena = arena_new();
    struct row_computer *computer = arena_array(arena, struct row_computer, 1);
    *computer = (struct row_computer){ .arena = arena, .outbox = outbox_sending_to(outbox, topic) };
    return computer;
}

void row_computer_free(struct row_computer *computer)
{
    if (!computer)
        return;
    pg_free(computer->pg);
    arena_free(computer->arena);
}

static bool stay_connected(struct row_computer *computer, struct error *err)
{
    const struct outbox_config *outbox = &computer->outbox;
    if (computer->pg && pg_may_have_been_dropped(computer->pg))
        pg_free(take(computer->pg));
    computer->pg = computer->pg ?: pg_connect_for(outbox, "dlq", err);
    return computer->pg != NULL;
}

static bool map_tenant(struct row_computer *computer, const struct dead_letter *letter, struct error *err)
{
    struct tenant tenant = { .label = letter->tenant };
    if (!tenant.label || !table_name_split(letter->arena, tenant.label, &tenant.schema, &tenant.table) ||
        !outbox_matches(&computer->outbox, tenant.schema, tenant.table))
        return error_set(err, FAULT_ROW, "it is of no table that `tables` matches");
    computer->mapping = mapping_new(computer->pg, letter->arena,
                                    tenant_config(letter->arena, &computer->outbox, tenant), err);
    /* The other tenants' letters can still go. */
    if (!computer->mapping && err->kind == FAULT_OUTBOX)
        err->kind = FAULT_ROW;
    return computer->mapping != NULL;
}

static bool begin(struct row_computer *computer, const struct dead_letter *letter, struct error *err)
{
    if (!stay_connected(computer, err))
        return false;
    pg_begin(computer->pg);
    bool is_mapped = outbox_has_tenants(&computer->outbox)
                         ? map_tenant(computer, letter, err)
                         : (computer->mapping = computer->mapping
                                                    ?: mapping_new(computer->pg, computer->arena,
                                                                   &computer->outbox, err)) != NULL;
    if (!is_mapped)
        pg_rollback(computer->pg);
    return is_mapped;
}

static void release_batch(void *batch)
{
    batch_free(batch);
}

bool row_computer_restore(struct row_computer *computer, struct dead_letter *letter, struct error *err)
{
    if (!letter->record.payload.data)
        return error_set(err, FAULT_ROW, "it holds no row");
    if (!begin(computer, letter, err))
        return false;

    struct batch *batch = batch_new();
    arena_adopt(letter->arena, batch, release_batch);
    batch_reserve(batch, 1);
    struct supply supply = json_rows_supply(computer->mapping, batch, &letter->record.payload);
    struct computation computation =
        computation_start(computer->pg, computer->mapping, supply, batch, computer->outbox.max_event_bytes);
    bool computed = compute_small(&computation, err) && compute_large(&computation, err);
    pg_rollback(computer->pg);
    if (!computed)
        return false;
    const struct column *lacking = json_row_lacks(computer->mapping, letter->record.payload);
    if (lacking)
        return error_set(err, FAULT_ROW, "its row has no column %s, which has been added or renamed since",
                         lacking->sql);
    if (!event_is_sound(batch->events))
        return error_set(err, FAULT_ROW, "%s", event_full_reason(batch->events));
    letter->record = batch->events->record;
    letter->schema = batch->events->schema;
    return true;
}

/* The config may have been mended since. Only what came from the row, or from its tenant, is the letter's. */
static struct slice choose(const struct dead_letter *letter, struct value value, struct slice stored)
{
    return !value.setting.text || (value.constant && !letter->tenant)     ? slice_of(value.setting.text)
           : value.setting.text[strspn(value.setting.text, "0123456789")] ? stored
                                                                          : slice_of(value.setting.text);
}

bool row_computer_encode(struct row_computer *computer, struct dead_letter *letter, struct error *err)
{
    const struct outbox_config *outbox = &computer->outbox;
    if (!outbox->registry)
        return true;
    struct event event = { .record = letter->record,
                           .schema = { choose(letter, outbox->subject, letter->schema.subject),
                                       choose(letter, outbox->schema_version, letter->schema.version),
                                       choose(letter, outbox->message, letter->schema.message) } };
    scoped_struct(encoder) encoder = encoder_new(outbox);
    encoder_encode_one(encoder, letter->arena, &event);
    letter->record = event.record;
    return event_is_sound(&event) || error_set(err, FAULT_ROW, "%s", event.reason);
}

static bool looks_like_a_command(struct slice payload)
{
    static const char *const members[] = { "\"command_id\": ", "\"saga_id\": ", "\"undoes\": ",
                                           "\"reply_to\": " };
    array_foreach(member, members, LENGTH(members))
        if (!payload.data || !memmem(payload.data, payload.size, *member, strlen(*member)))
            return false;
    return true;
}

bool row_computer_is_withdrawn(struct row_computer *computer, const struct record *record, bool *is_withdrawn,
                               struct error *err)
{
    int version = SCHEMA_ABSENT;
    *is_withdrawn = false;
    if (looks_like_a_command(record->payload) &&
        (!stay_connected(computer, err) || !schema_find(computer->pg, &version, err)))
        return false;
    if (version == SCHEMA_ABSENT)
        return true;
    if (!schema_check_version(version, err))
        return false;
    pg_begin(computer->pg);
    scoped(PGresult) allowed = pg_query(computer->pg, "SELECT outboxd.saga_may_replay($1::jsonb)",
                                        PARAMS({ TYPE_TEXT, record->payload }), err);
    if (!allowed) {
        pg_rollback(computer->pg);
        return strncmp(err->sqlstate, "22", 2) == 0; /* a data exception: it is no JSON, and so no command */
    }
    *is_withdrawn = !result_bool(allowed, 0, 0);
    return pg_commit(computer->pg, err);
}

bool letter_is_of_wanted_tenant(const struct outbox_config *outbox, const struct dead_letter *letter)
{
    const char *schema;
    const char *table;
    return !outbox || !outbox->only_tenant ||
           (letter->tenant && table_name_split(letter->arena, letter->tenant, &schema, &table) &&
            outbox_is_narrowed_to(outbox, schema, table));
}
