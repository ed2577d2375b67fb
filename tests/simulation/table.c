/* A source over rows in memory, with locks, sessions and transactions. tests/contract keeps it true to life.
 */
#include <stdio.h>
#include <utlist.h>

#include "config/sources.h"
#include "simulation.h"
#include "source/refs.h"

struct session {
    struct source source;
    const struct outbox_config *config;
    struct process *process;
    bool has_ended;
    usec_t heard_at;
    usec_t claimed_at; /* 0 between claims */
    uint64_t xid;
    struct row **locked;
    size_t locked_count;
};

struct table_state table;
const char *const topic_names[TOPICS] = { "orders", "payments", "mail" };

static const struct source_kind kind = { .open = table_open };
extern const struct source_kind cursor_kind;
const struct source_kind *const source_kinds[] = { &kind, &cursor_kind, NULL };
const char *const source_names[] = { "memory", "cursor", NULL };

static struct row **by_ctid;
static size_t ctid_count;
static uint32_t file = 1;
static bool *commits; /* by xid, from 1 */
static size_t xid_count;
static struct session *owner;
static const struct process *last_owner;

/* What the application does. */

uint64_t table_new_xid(void)
{
    *array_push(commits, xid_count) = false;
    return xid_count;
}

static void store(struct row *row)
{
    row->ctid = (uint32_t)ctid_count;
    *array_push(by_ctid, ctid_count) = row;
}

struct row *table_insert(struct row given, struct entry entry)
{
    struct row *row = allocate(struct row, 1);
    *row = given;
    row->id = given.id ?: ++table.last_id;
    row->xmin = given.xmin ?: (uint32_t)table_new_xid();
    row->inserted_by = row->xmin;
    row->is_pending = true;
    if (table.has_cursor)
        log_add_row(row);
    store(row);
    ledger_add(row, entry);
    if (row->key != NO_KEY) {
        row->ahead = table.last_of_key[row->topic][row->key];
        table.last_of_key[row->topic][row->key] = row;
    }
    struct row *after = given.id ? table.pending : NULL;
    while (after && after->id < row->id)
        after = after->next;
    DL_PREPEND_ELEM(table.pending, after, row);
    return row;
}

void table_update(struct row *row)
{
    row->xmin = (uint32_t)table_new_xid();
    store(row);
}

void table_delete(struct row *row)
{
    DL_DELETE(table.pending, row);
    row->is_pending = false;
}

bool table_rewrite(bool keeps_xmin)
{
    if (owner && owner->claimed_at)
        return false;
    file++;
    free((void *)take(by_ctid));
    ctid_count = 0;
    uint32_t xmin = (uint32_t)table_new_xid();
    struct row *row;
    DL_FOREACH(table.pending, row) {
        row->xmin = keeps_xmin ? row->xmin : xmin;
        store(row);
    }
    return true;
}

/* Sessions. */

static struct session *session_of(struct source *source)
{
    return (struct session *)source;
}

static void end_claim(struct session *session)
{
    array_foreach(row, session->locked, session->locked_count)
        (*row)->locker = NULL;
    free((void *)take(session->locked));
    session->locked_count = 0;
    session->claimed_at = 0;
}

void table_end_session(struct session *session)
{
    if (!session)
        return;
    end_claim(session);
    session->has_ended = true;
    owner = owner == session ? NULL : owner;
}

void table_end_silent_sessions(void)
{
    if (!owner || now - (owner->claimed_at ?: owner->heard_at) <= owner->config->claim_timeout)
        return;
    if (owner->claimed_at > owner->process->frozen_until)
        violation("a claim has outlasted claim_timeout");
    note("the server ends a silent session");
    table_end_session(owner);
}

static bool round_trip(struct session *session, struct error *err)
{
    sleep_until(now + 100 + roll(400));
    if (now < table.down_until)
        table_end_session(session);
    session->heard_at = now;
    return !session->has_ended || error_set(err, FAULT_OUTAGE, "the connection is lost");
}

static bool own(struct source *source, bool *owned, struct error *err)
{
    struct session *session = session_of(source);
    if (owner != session && !round_trip(session, err))
        return false;
    owner = owner ?: session;
    *owned = owner == session;
    if (*owned && last_owner != session->process)
        ledger_excuse_repeats();
    last_owner = owner->process;
    return true;
}

/* Rows as events. */

static struct row_ref ref_of(const struct row *row)
{
    struct row_ref ref = { .table = "tab" };
    memcpy(ref.place, &row->ctid, sizeof row->ctid);
    memcpy(ref.version, &row->xmin, sizeof row->xmin);
    memcpy(ref.file, &file, sizeof file);
    return ref;
}

static struct row *row_at(struct slice ref)
{
    uint32_t ctid;
    memcpy(&ctid, ref.data + offsetof(struct row_ref, place), sizeof ctid);
    if (ctid >= ctid_count || !by_ctid[ctid]->is_pending)
        return NULL;
    struct row_ref found = ref_of(by_ctid[ctid]);
    return slice_equal(ref, row_ref_bytes(&found)) ? by_ctid[ctid] : NULL;
}

struct slice table_payload_of(struct arena *arena, const struct entry *entry)
{
    const uint32_t words[] = { entry->content, table.types };
    return (struct slice){ memcpy(arena_alloc(arena, entry->size), words, sizeof words), entry->size };
}

static void identify(struct event *event)
{
    static const struct column column;
    static struct part parts[] = { { ROLE_KEY, .column = &column }, { ROLE_PAYLOAD, .column = &column } };
    struct mapping mapping = { .id.count = table.ids != IDS_NONE,
                               .id_is_unique = table.ids == IDS_UNIQUE,
                               .parts = parts,
                               .part_count = LENGTH(parts) };
    event_identify(event, &mapping, table.types);
}

void table_make_event(struct arena *arena, const struct row *row, struct event *event)
{
    static char keys[MAX_KEYS][12];
    const struct entry *entry = row->entry;
    struct header *serial = arena_array(arena, struct header, 1);
    *serial =
        (struct header){ slice_of(SERIAL_HEADER), { (const char *)&entry->serial, sizeof entry->serial } };
    event->record = (struct record){ slice_of(topic_names[row->topic]), .headers = serial, .header_count = 1,
                                     .partition = row->partition };
    if (row->key != NO_KEY && !*keys[row->key])
        snprintf(keys[row->key], sizeof *keys, "%d", row->key);
    if (row->key != NO_KEY)
        event->record.key = slice_of(keys[row->key]);
    if (table.ids != IDS_NONE)
        event->label = slice_of(arena_format(arena, "%u", table.ids == IDS_UNIQUE ? row->id : row->id / 4));
    event->flaw = entry->trouble == TROUBLE_BAD_VALUE  ? FLAW_BAD
                  : entry->trouble == TROUBLE_OVERSIZE ? FLAW_OVERSIZE
                                                       : FLAW_NONE;
    event->uncomputable = event->flaw;
    if (event->flaw)
        event->reason = "its payload cannot be fetched";
    else
        event->record.payload = table_payload_of(arena, entry);
    identify(event);
}

/* Claims. */

struct exclusions {
    bool topics[TOPICS];
    bool keys[TOPICS][MAX_KEYS];
};

static int topic_of(struct slice name)
{
    int topic = 0;
    while (topic < TOPICS - 1 && *topic_names[topic] != *name.data)
        topic++;
    return topic;
}

static void read_exclusions(const struct claim *claim, struct exclusions *left_out)
{
    array_foreach(name, claim->topics.items, claim->topics.count)
        left_out->topics[topic_of(*name)] = true;
    array_foreach(name, claim->keys.items, claim->keys.count) {
        int key = 0;
        for (size_t at = strlen(topic_names[topic_of(*name)]) + 1; at < name->size; at++)
            key = key * 10 + name->data[at] - '0';
        left_out->keys[topic_of(*name)][key] = true;
    }
}

static bool *rows_among(struct arena *arena, struct slices refs)
{
    bool *is_among = refs.count > 0 ? arena_array(arena, bool, ctid_count) : NULL;
    array_foreach(ref, refs.items, refs.count)
        if (row_at(*ref))
            is_among[row_at(*ref)->ctid] = true;
    return is_among;
}

static void lock_if_free(struct session *session, struct event *event)
{
    struct row *row = row_at(row_ref_bytes(&event->ref));
    if (event->locked || !row || row->locker || now < row->locked_until)
        return;
    event->locked = true;
    row->locker = session;
    *array_push(session->locked, session->locked_count) = row;
}

static bool claim(struct source *source, const struct claim *claim, struct batch *batch, struct error *err)
{
    struct session *session = session_of(source);
    if (!round_trip(session, err))
        return false;
    session->claimed_at = now;
    session->xid = 0;
    struct exclusions left_out = { 0 };
    read_exclusions(claim, &left_out);
    const bool *is_held = rows_among(batch->arena, claim->rows);
    const bool *is_on_trial = rows_among(batch->arena, claim->trial_rows);

    struct row **rows = NULL;
    size_t count = 0;
    size_t bytes = 0;
    bool is_quick = !claim->unlocked;
    struct row *row = table.pending;
    for (; row && count < (batch->max_rows ?: session->config->batch_size) &&
           bytes < session->config->batch_bytes;
         row = row->next) {
        bool is_left_out =
            left_out.topics[row->topic] || (row->key != NO_KEY && left_out.keys[row->topic][row->key]);
        if (now < row->commits_at || (is_held && is_held[row->ctid]) ||
            (is_left_out && !(is_on_trial && is_on_trial[row->ctid])))
            continue;
        *array_push(rows, count) = row;
        bytes += row->entry->size;
        is_quick &= now >= row->locked_until && row->entry->trouble != TROUBLE_BAD_VALUE;
    }
    batch_reserve(batch, count);
    batch->exhaustive = !row;
    for (size_t i = 0; i < count; i++) {
        batch->events[i].ref = ref_of(rows[i]);
        table_make_event(batch->arena, rows[i], &batch->events[i]);
        if (is_quick)
            lock_if_free(session, &batch->events[i]);
    }
    free((void *)rows);
    return true;
}

static bool lock(struct source *source, struct batch *batch, struct selection events, struct error *err)
{
    (void)batch;
    if (!round_trip(session_of(source), err))
        return false;
    array_foreach(event, events.events, events.count)
        lock_if_free(session_of(source), *event);
    return true;
}

static bool whole_row(struct source *source, struct batch *batch, struct event *event, struct slice *json,
                      struct error *err)
{
    if (!round_trip(session_of(source), err))
        return false;
    *json = table_payload_of(batch->arena, row_at(row_ref_bytes(&event->ref))->entry);
    return true;
}

static bool prepare_settle(struct source *source, struct batch *batch, struct settlements settlements,
                           uint64_t *xid, struct error *err)
{
    (void)batch, (void)settlements;
    *xid = session_of(source)->xid = table_new_xid();
    return round_trip(session_of(source), err);
}

static bool refuses_all(struct settlements settlements)
{
    bool is_apart = false;
    bool any_refuses = false;
    array_foreach(each, settlements.items, settlements.count) {
        is_apart |= each->is_retry;
        any_refuses |= now < row_at(row_ref_bytes(&each->event->ref))->unsettleable_until;
    }
    return any_refuses && !is_apart;
}

static bool settle(struct source *source, struct batch *batch, struct settlements settlements,
                   struct error *err)
{
    (void)batch;
    struct session *session = session_of(source);
    if (!round_trip(session, err))
        return false;
    if (refuses_all(settlements)) {
        end_claim(session);
        return error_set(err, FAULT_SETTLING, "`sent` failed");
    }
    bool commits_them = true;
    array_foreach(each, settlements.items, settlements.count) {
        struct row *row = row_at(row_ref_bytes(&each->event->ref));
        each->refusal = now >= row->unsettleable_until ? NULL : "`sent` failed";
        commits_them &= !each->refusal || !session->xid;
    }
    array_foreach(each, settlements.items, settlements.count) {
        struct row *row = row_at(row_ref_bytes(&each->event->ref));
        if (row->locker != session)
            violation("row %u is settled without its lock", row->id);
        ledger_note_settling(row, each->dead_error);
        each->is_done = commits_them && !each->refusal;
        row->was_settled = each->is_done;
        if (each->is_done)
            table_delete(row);
    }
    if (session->xid)
        commits[session->xid - 1] = commits_them;
    end_claim(session);
    if (table.loses_an_answer)
        table_end_session(session);
    table.loses_an_answer = false;
    return round_trip(session, err);
}

static void abandon(struct source *source)
{
    end_claim(session_of(source));
    session_of(source)->heard_at = now;
}

static bool has_committed(struct source *source, uint64_t xid, bool *answer, struct error *err)
{
    *answer = commits[xid - 1];
    return round_trip(session_of(source), err);
}

static bool hear_nothing(struct source *source, struct source_news *news, struct error *err)
{
    (void)source, (void)news, (void)err;
    return true;
}

static bool tick(struct source *source, struct error *err)
{
    struct session *session = session_of(source);
    return now - session->heard_at < session->config->claim_timeout / 4 || round_trip(session, err);
}

static bool verify(struct source *source, struct slices rows, bool *exists, struct error *err)
{
    if (!round_trip(session_of(source), err))
        return false;
    array_foreach(ref, rows.items, rows.count)
        *exists++ = row_at(*ref);
    return true;
}

static bool is_broken(const struct source *source)
{
    return ((const struct session *)source)->has_ended;
}

static void close_session(struct source *source)
{
    table_end_session(session_of(source));
}

struct source *table_open(const struct outbox_config *config, unsigned lane, const struct stop *stop,
                          struct error *err)
{
    (void)lane, (void)stop;
    struct session *session = current->session = allocate(struct session, 1);
    *session = (struct session){ .config = config, .process = current };
    session->source = (struct source){ .table = "db/outbox",
                                       .cluster = "1",
                                       .own = own,
                                       .claim = claim,
                                       .lock = lock,
                                       .whole_row = whole_row,
                                       .settle = settle,
                                       .abandon = abandon,
                                       .prepare_settle = prepare_settle,
                                       .has_committed = has_committed,
                                       .listen = hear_nothing,
                                       .tick = tick,
                                       .verify = verify,
                                       .is_broken = is_broken,
                                       .free = close_session };
    return round_trip(session, err) ? &session->source : NULL;
}
