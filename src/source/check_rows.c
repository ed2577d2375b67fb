/* The rows that a first run would send: how many, how old, and whether records can be made of them. */
#include <inttypes.h>
#include <sys/param.h>

#include "base/topic.h"
#include "registry/client.h"
#include "source/checks.h"
#include "source/encoder.h"
#include "source/refs.h"

#define SUSPICIOUS_AGE (7 * DAY)

enum {
    MOST_TOPICS = 1000,
    BAD_ROWS_SHOWN = 5,
};

/* The column most likely to tell when a row was written. Findings name it, since that is only likely. */
static const struct column *time_column(const struct inspection *in)
{
    const struct part *timestamp = mapping_part(in->mapping, ROLE_TIMESTAMP);
    if (in->order && in->order->count > 0 && type_is_time(in->order->items[0]->type))
        return in->order->items[0];
    if (timestamp && timestamp->column && type_is_time(timestamp->column->type))
        return timestamp->column;
    struct columns columns = in->mapping->table->columns;
    array_foreach(column, columns.items, columns.count)
        if (type_is_time((*column)->type) && ((*column)->not_null || (*column)->is_transaction_time))
            return *column;
    return NULL;
}

void check_backlog(struct inspection *in)
{
    const struct column *time = time_column(in);
    const char *sql = arena_format(
        in->arena,
        "SELECT count(*), (extract(epoch FROM now() - min(time) FILTER (WHERE isfinite(time))) * 1e6)::int8 "
        "FROM (SELECT %s::timestamptz AS time FROM %s WHERE %s LIMIT %d) AS backlog",
        time ? time->sql : "NULL", in->from, in->unsent, MOST_ROWS_READ);
    const PGresult *backlog = inspection_ask(in, "counting the backlog", sql, NULL);
    if (!backlog)
        return;

    in->backlog = result_int(backlog, 0, 0);
    usec_t age = result_int(backlog, 0, 1);
    const char *oldest = time && result_text(backlog, 0, 1)
                             ? arena_format(in->arena, "; the oldest by %s is %s old", time->name,
                                            duration_in_words(in->arena, age))
                             : "";
    report_finding(in->report, age < SUSPICIOUS_AGE ? VERDICT_OK : VERDICT_WARNING,
                   "backlog: a run would send %s%s%s", in->backlog == MOST_ROWS_READ ? "at least " : "",
                   counted(in->arena, in->backlog, "row"), oldest);
    if (age >= SUSPICIOUS_AGE)
        report_hint("if consumers have had these already, leave them out of `%s` before the first run",
                    in->unsent_key);
}

/* As a claim would, but without locks. */
static bool compute_first_rows(struct inspection *in, struct batch *batch, struct error *err)
{
    const struct outbox_config *config = in->config;
    const char *sql = arena_format(in->arena, "SELECT " REF_SELECT " FROM %s WHERE %s %s LIMIT %u", in->from,
                                   in->unsent, in->order_sql ?: "", config->batch_size);
    scoped(PGresult) rows = pg_query(in->pg, sql, NULL, err);
    if (!rows)
        return false;
    batch_reserve(batch, (size_t)PQntuples(rows));
    batch_foreach(event, batch)
        event->ref = ref_read(rows, (int)(event - batch->events));
    struct computation computation =
        computation_start(in->pg, in->mapping, refs_supply(in->mapping, batch->arena), batch,
                          MIN(config->batch_bytes / config->batch_size, config->max_event_bytes));
    return compute_small(&computation, err) && compute_large(&computation, err);
}

struct destination *inspection_destination(struct inspection *in, const char *topic)
{
    array_foreach(known, in->destinations, in->destination_count)
        if (strcmp(known->topic, topic) == 0)
            return known;
    struct destination *added = array_push(in->destinations, in->destination_count);
    *added = (struct destination){ .topic = arena_copy(in->arena, slice_of(topic)).data,
                                   .highest_partition = ANY_PARTITION };
    return added;
}

static void note_demands(struct inspection *in, const struct record *record)
{
    struct destination *to = inspection_destination(in, record->topic.data);
    to->largest = MAX(to->largest, record_size(record));
    to->highest_partition = MAX(to->highest_partition, record->partition);
    to->has_keyless |= !record->key.data;
    if (record->timestamp > 0 && (to->earliest == 0 || record->timestamp < to->earliest))
        to->earliest = record->timestamp;
}

static bool is_unsendable(const struct event *event)
{
    return event->flaw == FLAW_BAD || event->flaw == FLAW_OVERSIZE;
}

static bool lacks_schema(const struct event *event)
{
    return event->flaw == FLAW_NO_SCHEMA;
}

/* False if there is nothing more to be said of the rows. */
static bool encode_records(struct inspection *in, struct batch *batch)
{
    if (!in->config->registry)
        return true;
    scoped_struct(encoder) encoder = encoder_new(in->config);
    batch_foreach(event, batch)
        encoder_encode_one(encoder, batch->arena, event);
    struct selection waiting = batch_select(batch, lacks_schema);
    if (waiting.count == 0)
        return true;
    report_finding(in->report, VERDICT_PROBLEM, "rows would wait for their schema: %s",
                   (*waiting.events)->reason);
    report_hint("outboxd registers nothing, so register the schema first; or mend `subject` or `registry`");
    return false;
}

/* With no row to try, a schema that the config alone names can still be looked up. */
static void check_fixed_schema(struct inspection *in)
{
    const struct part *topic = mapping_part(in->mapping, ROLE_TOPIC);
    const struct part *subject = mapping_part(in->mapping, ROLE_SUBJECT);
    if (!in->config->registry || (subject ?: topic)->sql)
        return;
    struct event event = { .record.topic = topic->constant,
                           .schema.subject = subject ? subject->constant : slice_of(NULL) };
    struct slice name = subject_of_event(in->arena, &event);
    struct schema_answer answer =
        schema_look_up(in->config->registry, path_of_version(in->arena, name, NULL), 0, MINUTE);
    report_finding(in->report, answer.schema ? VERDICT_OK : VERDICT_PROBLEM, "subject \"%.*s\": %s",
                   SLICE_ARGS(name), answer.schema ? "it is registered" : answer.reason);
}

static void judge_records(struct inspection *in, struct batch *batch)
{
    struct selection bad = batch_select(batch, is_unsendable);
    const char *rows = counted(in->arena, (int64_t)batch->count, "row");
    if (bad.count == 0) {
        report_finding(in->report, VERDICT_OK, "records can be made of the first %s", rows);
        return;
    }
    /* A few bad rows are what dead letters are for. When all are bad, the config is. */
    report_finding(in->report, bad.count == batch->count ? VERDICT_PROBLEM : VERDICT_WARNING,
                   "%zu of the first %s cannot be sent", bad.count, rows);
    array_foreach(event, bad.events, MIN(bad.count, BAD_ROWS_SHOWN))
        report_hint("row %.*s: %s", SLICE_ARGS((*event)->label), (*event)->reason);
    report_hint("mend the rows or the config: a bad row is dead-lettered, and one over max_event_bytes holds "
                "its key");
}

/* Where the topic fails for some row, those of the first records have to do. */
static void find_further_topics(struct inspection *in)
{
    struct error unimportant;
    const char *topic = mapping_part(in->mapping, ROLE_TOPIC)->sql;
    if (!topic)
        return;
    const char *sql = arena_format(
        in->arena, "SELECT DISTINCT * FROM (SELECT %s FROM %s WHERE %s LIMIT %d) AS topics LIMIT %d", topic,
        in->from, in->unsent, MOST_ROWS_READ, MOST_TOPICS);
    const PGresult *topics = inspection_try(in, sql, NULL, &unimportant);
    for (int row = 0; topics && row < PQntuples(topics); row++)
        if (result_text(topics, row, 0) && topic_name_is_legal(result_bytes(topics, row, 0)))
            inspection_destination(in, result_text(topics, row, 0));
}

void check_records(struct inspection *in)
{
    if (in->backlog == 0) {
        report_finding(in->report, VERDICT_UNTRIED, "the values on real rows, for want of one to send");
        check_fixed_schema(in);
        return;
    }
    struct error err;
    scoped_struct(batch) batch = batch_new();
    pg_begin(in->pg);
    bool computed = compute_first_rows(in, batch, &err);
    pg_rollback(in->pg);
    if (!computed) {
        error_wrap(&err, "reading the first rows");
        report_error(in->report, &err);
        return;
    }
    if (encode_records(in, batch))
        judge_records(in, batch);
    batch_foreach(event, batch)
        if (event_is_sound(event) && event->record.topic.data)
            note_demands(in, &event->record);
    find_further_topics(in);
}

int64_t count_repeats(struct inspection *in, const char *values)
{
    struct error unimportant;
    const char *sql = arena_format(in->arena,
                                   "SELECT count(*) - count(DISTINCT sample) FROM (SELECT ROW(%s, %s)::text "
                                   "AS sample FROM %s WHERE %s LIMIT %d) AS rows",
                                   mapping_bytes_sql(in->mapping, in->arena, ROLE_TOPIC), values, in->from,
                                   in->unsent, LARGE_TABLE);
    const PGresult *repeats = inspection_try(in, sql, NULL, &unimportant);
    return repeats ? result_int(repeats, 0, 0) : -1;
}

void check_event_ids(struct inspection *in)
{
    const struct part *id = mapping_part(in->mapping, ROLE_EVENT_ID);
    if (!id) {
        report_finding(in->report, VERDICT_WARNING,
                       "records have no id header, so consumers cannot tell a duplicate from a new event");
        report_hint("set `event_id` to a value that is unique, or give the table a primary key");
        return;
    }
    in->has_counted_ids = id->column && type_is_integer(id->column->type);
    int64_t repeats = count_repeats(in, mapping_bytes_sql(in->mapping, in->arena, ROLE_EVENT_ID));
    if (repeats > 0)
        report_finding(in->report, VERDICT_WARNING,
                       "ids collide: %s would repeat another's id header in its topic",
                       counted(in->arena, repeats, "row"));
    else if (!in->config->event_id.setting.text && !in->mapping->id_is_unique)
        report_finding(in->report, VERDICT_WARNING, "ids may collide: no unique index covers %s",
                       columns_sql(in->arena, in->mapping->id, ""));
    else
        return;
    report_hint(
        "a consumer that drops duplicates would drop events: set `event_id` to a value that is unique");
}
