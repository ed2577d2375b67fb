#include <ctype.h>
#include <sys/param.h>

#include "config/option.h"
#include "source/backlog.h"
#include "source/lookup.h"
#include "source/ownership.h"
#include "source/refs.h"
#include "wal/lag.h"
#include "wal/slot.h"
#include "wal/wal.h"

#define SLOT_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789_"

enum {
    MAX_NAME_BYTES = 63, /* PostgreSQL cuts a longer name short */
};

static const struct unused_key unused_keys[] = {
    { "pending", "sends every insert; wal.backfill chooses among the rows that exist" },
    { "sent", "never writes to the table" },
    { "dead", "never writes to the table" },
    { "cleanup.column", "never writes to the table" },
    { "cleanup.after", "never writes to the table" },
    { "order_by", "sends in the order of commits" },
    { "lanes", "reads a single stream" },
    { "listen", "does not poll" },
    { 0 },
};

static const char slot_sql[] =
    "SELECT s.active_pid, a.application_name, "
    "       CASE WHEN s.slot_name IS NULL THEN 'missing' WHEN s.wal_status = 'lost' THEN 'lost' "
    "            WHEN s.active THEN 'active' ELSE 'idle' END, "
    "       EXISTS (SELECT FROM pg_publication WHERE pubname::text = $2) "
    "FROM (SELECT) AS one LEFT JOIN pg_replication_slots s ON s.slot_name::text = $1 "
    "LEFT JOIN pg_stat_activity a ON a.pid = s.active_pid";

static const char positions_sql[] =
    "SELECT (pg_current_wal_lsn() - restart_lsn)::int8, pg_current_wal_flush_lsn(), confirmed_flush_lsn "
    "FROM (SELECT) AS one LEFT JOIN pg_replication_slots ON slot_name::text = $1";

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

static bool finish_config(const struct binding *binding, struct outbox_config *outbox)
{
    if (outbox->ordering == ORDERING_NONE)
        return refuse_for_source(binding, outbox, "ordering", "sends in the order of commits");
    if (outbox->pooled == POOLING_ON)
        return refuse_for_source(binding, outbox, "pooled", "needs a direct connection");
    if (outbox->delivery == DELIVERY_EXACTLY_ONCE)
        return refuse_for_source(binding, outbox, "delivery", "delivers at least once");
    struct wal_config *wal = &outbox->wal;
    outbox->position_name = wal->slot = wal->slot ?: default_wal_name(binding->arena, outbox->name);
    wal->publication = wal->publication ?: default_wal_name(binding->arena, outbox->name);
    return check_wal_names(binding, wal);
}

static PGresult *find_newest(struct pg *pg, struct arena *arena, const struct mapping *mapping, size_t count,
                             struct error *err)
{
    bool by_id = mapping->id.count == 1 && type_is_integer(mapping->id.items[0]->type);
    const char *order =
        by_id ? arena_format(arena, "%s DESC", mapping->id.items[0]->sql) : "age(xmin), ctid DESC";
    return pg_query(pg,
                    arena_format(arena, "SELECT " REF_SELECT " FROM %s ORDER BY %s LIMIT %zu",
                                 mapping->table->sql, order, count),
                    NULL, err);
}

/* Shows the oldest of the first `left` rows, a batch of them, and lowers `left`. */
static bool show_oldest(struct peek *peek, struct pg *pg, const struct mapping *mapping, const PGresult *rows,
                        size_t *left, struct error *err)
{
    scoped_struct(batch) batch = batch_new();
    batch_reserve(batch, MIN(*left, peek->outbox->batch_size));
    for (size_t i = 0; i < batch->count; i++)
        batch->events[i].ref = ref_read(rows, (int)(*left - 1 - i));
    struct computation computation =
        computation_start(pg, mapping, refs_supply(mapping, batch->arena), batch, 0);
    pg_begin(pg);
    bool computed = compute_small(&computation, err) && compute_large(&computation, err);
    pg_rollback(pg);
    if (!computed)
        return false;
    batch_foreach(event, batch)
        peek->show(peek, event);
    /* A batch ends before a row that has been deleted since. */
    *left -= MAX(batch->count, 1);
    return true;
}

/* Reading the log would take the slot from the relay. */
static bool peek_newest(struct peek *peek, struct error *err)
{
    const struct outbox_config *outbox = peek->outbox;
    scoped_struct(arena) arena = arena_new();
    scoped_struct(pg) pg = pg_connect_for(outbox, "peek", err);
    if (!pg)
        return false;
    pg_begin(pg);
    const struct mapping *mapping = mapping_new(pg, arena, outbox, err);
    scoped(PGresult) rows = mapping ? find_newest(pg, arena, mapping, peek->wanted, err) : NULL;
    pg_rollback(pg);
    if (!rows)
        return false;

    size_t left = (size_t)PQntuples(rows);
    peek->note("%s: with \"source: wal\" only the slot's holder can see what is next; %s", outbox->name,
               left ? "these are the table's newest rows, sent or not"
                    : "the table has no rows to show instead");
    while (left > 0)
        if (!show_oldest(peek, pg, mapping, rows, &left, err))
            return false;
    return true;
}

struct lag_meter {
    struct pg *pg;
    const char *slot;
    struct lag_samples samples;
};

/* A sound relay confirms even the log that holds nothing for it, so a slot that falls behind is a lag. */
static bool measure(struct lag_meter *lag, struct backlog *backlog, struct error *err)
{
    *backlog = BACKLOG_UNKNOWN;
    pg_begin(lag->pg);
    scoped(PGresult) slot = pg_query(lag->pg, positions_sql, PARAMS(param_text(lag->slot)), err);
    pg_rollback(lag->pg);
    if (!slot)
        return false;
    if (!PQgetisnull(slot, 0, 0))
        backlog->wal_bytes = result_int(slot, 0, 0);
    bool is_first = lag->samples.count == 0;
    usec_t age = lag_measure(&lag->samples, (uint64_t)result_int(slot, 0, 1),
                             (uint64_t)result_int(slot, 0, 2), clock_now());
    backlog->oldest_age = is_first ? -1 : age;
    return true;
}

static void *prepare_lag(struct pg *pg, struct arena *arena, const struct outbox_config *outbox,
                         struct error *err)
{
    (void)err;
    struct lag_meter *lag = arena_array(arena, struct lag_meter, 1);
    *lag = (struct lag_meter){ pg, .slot = outbox->wal.slot };
    return lag;
}

static bool step_lag(void *lag, struct status *status, usec_t *pause, struct error *err)
{
    *pause = BACKLOG_INTERVAL;
    status->has_backlog = measure(lag, &status->backlog, err);
    return status->has_backlog;
}

static struct task *lag_task_new(const struct outbox_config *outbox)
{
    static const struct periodic_work work = { "backlog", "measuring the backlog", prepare_lag, step_lag };
    return periodic_task_new(&work, outbox);
}

static bool report_status(const struct outbox_config *outbox, struct source_report *report, struct error *err)
{
    const struct wal_config *wal = &outbox->wal;
    scoped_struct(pg) pg = pg_connect_for(outbox, "status", err);
    if (!pg)
        return false;
    pg_begin(pg);
    scoped(PGresult) slot =
        pg_query(pg, slot_sql, PARAMS(param_text(wal->slot), param_text(wal->publication)), err);
    pg_rollback(pg);
    if (!slot)
        return false;
    const char *state = result_text(slot, 0, 2);
    json_object_set_new(report->json, "slot", json_pack("{ss ss}", "name", wal->slot, "state", state));
    bool is_lost = strcmp(state, "lost") == 0;
    if (is_lost || (strcmp(state, "missing") == 0 && result_bool(slot, 0, 3))) {
        error_set(err, FAULT_OUTBOX, "%s",
                  is_lost ? "PostgreSQL has removed WAL that the slot still needed"
                          : "the publication exists without its slot, so events may be lost");
        return error_hint(err, "\"outboxd check\" says how to start again");
    }
    json_t *owners = json_array();
    ownership_add_owner(owners, 0, slot);
    json_object_set_new(report->json, "owners", owners);
    return measure(&(struct lag_meter){ pg, .slot = wal->slot }, &report->backlog, err);
}

/* No row says where it is in the log. But all that are visible now have gone once the slot is past its end.
 */
static bool prepare_lookup(struct lookup *lookup, struct error *err)
{
    scoped(PGresult) end = pg_query(lookup->pg, "SELECT pg_current_wal_flush_lsn()", NULL, err);
    bool is_past;
    if (!end ||
        !slot_has_passed(lookup->pg, lookup->mapping->config, (lsn_t)result_int(end, 0, 0), &is_past, err))
        return false;
    lookup->standing_sql =
        arena_format(lookup->arena, "%d", is_past ? STANDING_SETTLED : STANDING_UNCONFIRMED);
    lookup->order_sql = lookup_order_of_ids(lookup);
    return true;
}

const struct source_kind wal_kind = {
    .unused_keys = unused_keys,
    .finish_config = finish_config,
    .position_key = "wal.slot",
    .replication_slots = 1,
    .open = wal_open,
    .measure_backlog = lag_task_new,
    .check = wal_check,
    .peek = peek_newest,
    .status = report_status,
    .prepare_lookup = prepare_lookup,
    .check_leftovers = wal_check_leftovers,
};
