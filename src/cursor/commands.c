#include "cursor/commands.h"

#include <inttypes.h>
#include <sys/param.h>

#include "cursor/backlog.h"
#include "cursor/session.h"
#include "source/checks.h"
#include "source/lookup.h"

/* Long enough for a writer to be named, and to tell one that keeps the cursor back from one that passes by.
 */
#define SECOND_LOOK_AFTER (150 * MILLISECOND)

static const char unindexed_sql[] =
    "SELECT count(*), coalesce(sum(greatest(reltuples, relpages * 20)), 0)::int8 " LEAVES_SQL
    "AND NOT EXISTS ("
    "    SELECT FROM pg_index JOIN pg_class i ON i.oid = indexrelid JOIN pg_am ON pg_am.oid = i.relam "
    "    JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0] "
    "    WHERE indrelid = c.oid AND attname::text = $2 AND amname = 'btree' AND indisvalid AND indpred IS "
    "NULL)";

static struct cursor *open_to_look(const struct outbox_config *outbox, struct error *err)
{
    struct cursor *cursor = cursor_open(outbox, NULL, err);
    if (cursor)
        cursor->only_looks = true;
    return cursor;
}

static void check_index(struct inspection *in)
{
    const struct table *table = in->mapping->table;
    const struct column *id = in->mapping->id.items[0];
    const PGresult *lacking =
        inspection_ask(in, "looking for an index", unindexed_sql, PARAMS(table->oid, param_text(id->name)));
    if (lacking && result_int(lacking, 0, 0) == 0) {
        report_finding(in->report, VERDICT_OK, "an index has the rows in the order of %s", id->as_typed);
    } else if (lacking) {
        report_finding(in->report,
                       result_int(lacking, 0, 1) < LARGE_TABLE ? VERDICT_WARNING : VERDICT_PROBLEM,
                       "no index starts with %s, so every poll reads the whole table", id->as_typed);
        report_fix("CREATE INDEX ON %s (%s);", table->sql, id->as_typed);
    }
}

static bool check_position(struct inspection *in, struct cursor *cursor)
{
    struct error err;
    if (!in->position) {
        report_finding(in->report, VERDICT_UNTRIED, "the position, since Kafka does not give it");
        return false;
    }
    if (!cursor_place(&cursor->source, *in->position, &err))
        return report_error(in->report, &err);
    struct cursor_progress progress = cursor_progress(cursor);
    report_finding(in->report, VERDICT_OK, "%s id %" PRId64,
                   in->position->value.data ? "the stored position is at" : "a first run would start at",
                   progress.first_unsent);
    const char *start = in->config->cursor.start.text;
    if (in->position->value.data && start && strcmp(start, "end") == 0) {
        report_finding(in->report, VERDICT_WARNING,
                       "`cursor.start: end` would skip rows if topic \"%s\" were deleted",
                       in->config->cursor.topic);
        report_hint("remove it: it has done its work");
    }
    in->unsent = progress_condition(in->arena, in->mapping, in->config->pending.text, progress);
    return true;
}

void cursor_check(struct inspection *in)
{
    bool may_go_on = check_access(in, (struct access){ .direct_connection = "source: cursor" });
    scoped_struct(pg) pg = in->pg;
    if (!may_go_on)
        return;
    struct error err;
    struct cursor *cursor = open_to_look(in->config, &err);
    if (!cursor) {
        report_error(in->report, &err);
        return;
    }
    scoped_struct(source) source = &cursor->source;
    const struct log_session *session = log_session_of(cursor->table);
    report_finding(in->report, VERDICT_OK, "PostgreSQL accepts all of the config's SQL");
    report_finding(in->report, VERDICT_OK, "sequence %s gives its ids one by one, in order",
                   session->sequence.sql);
    in->table = arena_copy(in->arena, slice_of(source->table)).data;
    in->cluster = arena_copy(in->arena, slice_of(source->cluster)).data;
    in->mapping = session->mapping;
    in->from = session->from;
    in->unsent_key = "cursor.start";
    in->order = &session->mapping->id;
    in->order_sql = arena_format(in->arena, "ORDER BY %s", session->id);

    check_index(in);
    void (*const checks[])(struct inspection *) = { check_backlog, check_records, check_event_ids,
                                                    check_leftovers };
    bool is_placed = check_position(in, cursor);
    for (size_t i = 0; is_placed && i < LENGTH(checks) && !in->pg->broken; i++)
        checks[i](in);
}

static bool show_page(struct peek *peek, struct cursor *cursor, bool *has_more, struct error *err)
{
    struct source *source = &cursor->source;
    scoped_struct(batch) batch = batch_new();
    if (!source->claim(source, &(struct claim){ 0 }, batch, err))
        return false;
    *has_more = !batch->exhaustive;

    /* A pager can hold this up for ever, and the server drops a silent connection. */
    usec_t dropped_at = clock_now() + cursor->config->claim_timeout / 2;
    struct settlements shown = { arena_array(batch->arena, struct settlement, batch->count), 0 };
    for (; shown.count < batch->count && peek->shown < peek->wanted; shown.count++)
        peek->show(peek, shown.items[shown.count].event = &batch->events[shown.count]);
    if (clock_now() > dropped_at) {
        log_table_free(cursor->table);
        cursor->table = log_table_open(cursor->config, NULL, err);
    }
    return cursor->table && source->settle(source, batch, shown, err);
}

bool cursor_peek(struct peek *peek, struct error *err)
{
    struct outbox_config outbox = *peek->outbox;
    outbox.listen = NULL;
    outbox.batch_size = (unsigned)MIN(outbox.batch_size, peek->wanted);
    struct cursor *cursor = open_to_look(&outbox, err);
    scoped_struct(source) source = cursor ? &cursor->source : NULL;
    if (!cursor || !cursor_place(source, peek->position, err))
        return false;
    for (bool has_more = true; has_more && peek->shown < peek->wanted;) {
        if (!show_page(peek, cursor, &has_more, err))
            return false;
        /* For a writer that is about to end, or for the disk. */
        if (!has_more && cursor->waiting_since && !source->waits_for) {
            stop_wait(NULL, -1, 0, clock_now() + SECOND_LOOK_AFTER);
            has_more = true;
        }
    }
    if (peek->shown < peek->wanted && source->waits_for)
        peek->note("%s: %s", outbox.name, source->waits_for);
    else if (peek->shown == 0)
        peek->note("%s: nothing is pending", outbox.name);
    return true;
}

static bool find_writer(struct cursor *cursor, struct error *err)
{
    if (!cursor_advance(cursor, err))
        return false;
    if (!cursor->waiting_since)
        return true;
    stop_wait(NULL, -1, 0, clock_now() + SECOND_LOOK_AFTER);
    return cursor_advance(cursor, err);
}

bool cursor_status(const struct outbox_config *outbox, struct source_report *report, struct error *err)
{
    scoped_struct(pg) pg = pg_connect_for(outbox, "status", err);
    if (!pg)
        return false;
    pg_begin(pg);
    bool has_owners = ownership_report(pg, outbox, report->json, err);
    pg_rollback(pg);
    struct cursor *cursor = has_owners ? open_to_look(outbox, err) : NULL;
    scoped_struct(source) source = cursor ? &cursor->source : NULL;
    if (!cursor || !cursor_place(source, report->position, err))
        return false;
    struct cursor_progress progress = cursor_progress(cursor);
    json_object_set_new(report->json, "next_id", json_integer(progress.first_unsent));
    if (!progress_measure(pg, outbox, log_session_of(cursor->table)->mapping, progress, &report->backlog,
                          err) ||
        !find_writer(cursor, err))
        return false;
    json_object_set_new(report->json, "waits_for", json_printable(source->waits_for));
    return true;
}

static char *multirange_of(struct ranges ranges)
{
    struct writer writer;
    FILE *out = writer_open(&writer);
    array_foreach(range, ranges.items, ranges.count)
        fprintf(out, "%s[%" PRId64 ",%" PRId64 "]", range > ranges.items ? "," : "", range->first,
                range->last);
    return writer_close(&writer);
}

bool cursor_prepare_lookup(struct lookup *lookup, struct error *err)
{
    const struct mapping *mapping = lookup->mapping;
    __attribute__((cleanup(position_clear))) struct cursor_position position = { .read_to = NO_ID + 1 };
    if (lookup->position.value.data && !position_read(lookup->arena, lookup->position.value, &position, err))
        return false;
    if (!(lookup->order_sql = lookup_order_of_ids(lookup)))
        return error_set(err, FAULT_OUTBOX,
                         "a cursor needs an id that is one integer column from a sequence");
    scoped(char) unsent = multirange_of(position.unsent);
    scoped(char) gaps = multirange_of(position.gaps);
    lookup->standing_sql = arena_format(lookup->arena,
                                        "CASE WHEN (%1$s) IS NOT TRUE THEN %2$d WHEN %3$s > %4$" PRId64
                                        " OR %3$s::int8 <@ '{%5$s}'::int8multirange "
                                        "OR %3$s::int8 <@ '{%6$s}'::int8multirange THEN %7$d ELSE %8$d END",
                                        sql_fragment(lookup->arena, mapping->config->pending.text ?: "true"),
                                        STANDING_UNSELECTED, mapping->id.items[0]->sql, position.read_to,
                                        unsent, gaps, STANDING_PENDING, STANDING_SETTLED);
    return true;
}

bool cursor_describe(struct slice stored, json_t *description, struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    __attribute__((cleanup(position_clear))) struct cursor_position position = { 0 };
    if (!position_read(arena, stored, &position, err))
        return false;
    json_int_t unsent = 0;
    array_foreach(range, position.unsent.items, position.unsent.count)
        unsent += range->last - range->first + 1;
    json_object_update_new(description, json_pack("{so sI sI sI sI}", "table", json_printable(position.table),
                                                  "next_id", (json_int_t)position_next_id(&position),
                                                  "read_to", (json_int_t)position.read_to, "unsent", unsent,
                                                  "gaps", (json_int_t)position.gaps.count));
    return true;
}
