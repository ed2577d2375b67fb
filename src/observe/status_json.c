/* The overview as /status gives it. */
#include <limits.h>
#include <unistd.h>

#include "observe/json.h"
#include "observe/overview.h"

/* The member of /status that a sample gives, or NULL. */
static const char *member_of(const struct schema_sample *sample)
{
    static const struct {
        const char *family;
        const char *suffix;
        const char *member;
    } members[] = {
        { "outboxd_saga_running_age_seconds", "_count", "running" },
        { "outboxd_sagas_stuck", "", "stuck" },
        { "outboxd_saga_failing_undos", "", "failing_undos" },
        { "outboxd_saga_step_retries_total", "", "step_retries" },
        { "outboxd_escrow_holds_outstanding", "", "holds_outstanding" },
        { "outboxd_escrow_holds_overdue", "", "holds_overdue" },
    };
    array_foreach(it, members, LENGTH(members))
        if (strcmp(it->family, sample->family) == 0 && strcmp(it->suffix, sample->suffix) == 0)
            return it->member;
    return sample->outcome;
}

static json_t *saga_json(json_t *sagas, const char *name)
{
    json_auto_t *printable = json_printable(name);
    for (size_t i = 0; i < json_array_size(sagas); i++)
        if (json_equal(json_object_get(json_array_get(sagas, i), "saga"), printable))
            return json_array_get(sagas, i);
    json_t *saga = json_pack("{sO}", "saga", printable);
    json_array_append_new(sagas, saga);
    return saga;
}

static json_t *schema_json(const struct schema_figures *schema)
{
    json_t *sagas = json_array();
    json_t *object =
        json_pack("{so so so so}", "server", json_printable(schema->server), "database",
                  json_printable(schema->database), "error", json_printable(schema->error), "sagas", sagas);
    array_foreach(sample, schema->samples, schema->count) {
        const char *member = member_of(sample);
        if (member)
            json_object_set_new(sample->saga ? saga_json(sagas, sample->saga) : object, member,
                                json_integer((json_int_t)sample->value));
    }
    return object;
}

static json_t *unless_empty(const char *text)
{
    return json_printable(*text ? text : NULL);
}

static json_t *held_json(const struct status *status)
{
    json_t *list = json_array();
    array_foreach(held, status->longest_held, status_held_shown(status))
        json_array_append_new(list, json_pack("{so so so so sI}", "row", unless_empty(held->row), "topic",
                                              unless_empty(held->topic), "key", unless_empty(held->key),
                                              "reason", json_printable(held->reason), "attempts",
                                              (json_int_t)held->attempts));
    return list;
}

static json_t *incidents_json(const struct status *status)
{
    json_t *list = json_array();
    array_foreach(incident, status->incidents, INCIDENTS_KEPT)
        if (incident->time)
            json_array_append_new(list, json_pack("{ss ss so}", "time", clock_format(incident->time).text,
                                                  "kind", fault_name(incident->kind), "message",
                                                  json_printable(incident->message)));
    return list;
}

struct member {
    const char *name;
    json_t *value;
};

/* What outboxes and inboxes share, with the members of its own kind in the middle. */
static json_t *box_json(const struct outbox_overview *box, const struct member *members, size_t count)
{
    const struct status *status = &box->status;
    bool troubled = state_is_trouble(status->state);
    json_t *object = json_pack(
        "{so ss so so sb}", "name", json_printable(box->name), "state", state_name(status->state), "error",
        json_printable(troubled ? status->trouble.message : NULL), "hint",
        json_printable(troubled && *status->trouble.hint ? status->trouble.hint : NULL), "stuck", box->stuck);
    array_foreach(member, members, count)
        json_object_set_new(object, member->name, member->value);
    json_object_set_new(object, "held_count", json_integer((json_int_t)status->held));
    json_object_set_new(object, "held", held_json(status));
    json_object_set_new(object, "recent_errors", incidents_json(status));
    return object;
}

static json_t *inbox_json(const struct outbox_overview *inbox)
{
    const struct status *status = &inbox->status;
    const struct member members[] = {
        { "partitions", json_integer((json_int_t)status->partitions) },
        { "handled", json_integer((json_int_t)status->published) },
        { "repeated", json_integer((json_int_t)status->repeated) },
        { "retries", json_integer((json_int_t)status->retries) },
        { "dead_letters", json_integer((json_int_t)status->dead_letters) },
        { "lag", json_known((double)status->backlog.rows) },
    };
    return box_json(inbox, members, LENGTH(members));
}

static json_t *outbox_json(const struct outbox_overview *outbox)
{
    const struct status *status = &outbox->status;
    const struct member members[] = {
        { "lanes", json_integer(outbox->lanes) },
        { "lanes_owned", json_integer(outbox->lanes_owned) },
        { "published", json_integer((json_int_t)status->published) },
        { "retries", json_integer((json_int_t)status->retries) },
        { "dead_letters", json_integer((json_int_t)status->dead_letters) },
        { "cleaned", json_integer((json_int_t)status->cleaned) },
        { "late_rows", json_integer((json_int_t)status->late_rows) },
        { "waits_for", json_printable(*status->waits_for ? status->waits_for : NULL) },
        { "backlog", json_known((double)status->backlog.rows) },
        { "backlog_estimated", json_boolean(status->backlog.estimated) },
        { "oldest_pending_age_seconds", json_known((double)status->backlog.oldest_age / SECOND) },
        { "wal_retained_bytes", json_known((double)status->backlog.wal_bytes) },
        { "tenants", outbox->tenants ? tenants_json(outbox->tenants) : json_null() },
    };
    return box_json(outbox, members, LENGTH(members));
}

char *overview_json(const struct overview *overview)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    json_t *outboxes = json_array();
    array_foreach(outbox, overview->outboxes, overview->outbox_count)
        json_array_append_new(outboxes, outbox_json(outbox));
    json_t *inboxes = json_array();
    array_foreach(inbox, overview->inboxes, overview->inbox_count)
        json_array_append_new(inboxes, inbox_json(inbox));
    json_t *schemas = json_array();
    array_foreach(schema, overview->schemas, overview->schema_count)
        json_array_append_new(schemas, schema_json(*schema));
    return json_finish(json_pack(
        "{ss so si ss sb sb so so so so}", "version", OUTBOXD_VERSION, "host", json_printable(host), "pid",
        getpid(), "started", clock_format(overview->started).text, "healthy", !overview->stuck, "ready",
        overview_is_ready(overview), "reload_error", json_printable(overview->reload_error), "outboxes",
        outboxes, "inboxes", inboxes, "schemas", schemas));
}
