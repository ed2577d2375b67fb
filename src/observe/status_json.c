/* The overview as /status gives it. */
#include <limits.h>
#include <unistd.h>

#include "observe/json.h"
#include "observe/overview.h"

static json_t *held_json(const struct status *status)
{
    json_t *list = json_array();
    array_foreach(held, status->longest_held, status_held_shown(status))
        json_array_append_new(list, json_pack("{so so so so sI}", "row", json_printable(held->row), "topic",
                                              json_printable(held->topic), "key", json_printable(held->key),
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

static json_t *outbox_json(const struct outbox_overview *outbox)
{
    const struct status *status = &outbox->status;
    bool troubled = state_is_trouble(status->state);
    const struct {
        const char *name;
        json_t *value;
    } members[] = {
        { "name", json_printable(outbox->name) },
        { "state", json_string(state_name(status->state)) },
        { "error", json_printable(troubled ? status->trouble.message : NULL) },
        { "hint", json_printable(troubled && *status->trouble.hint ? status->trouble.hint : NULL) },
        { "stuck", json_boolean(outbox->stuck) },
        { "lanes", json_integer(outbox->lanes) },
        { "lanes_owned", json_integer(outbox->lanes_owned) },
        { "published", json_integer((json_int_t)status->published) },
        { "retries", json_integer((json_int_t)status->retries) },
        { "dead_letters", json_integer((json_int_t)status->dead_letters) },
        { "cleaned", json_integer((json_int_t)status->cleaned) },
        { "backlog", json_known((double)status->backlog.rows) },
        { "backlog_estimated", json_boolean(status->backlog.estimated) },
        { "oldest_pending_age_seconds", json_known((double)status->backlog.oldest_age / SECOND) },
        { "wal_retained_bytes", json_known((double)status->backlog.wal_bytes) },
        { "held_count", json_integer((json_int_t)status->held) },
        { "held", held_json(status) },
        { "recent_errors", incidents_json(status) },
    };
    json_t *object = json_object();
    array_foreach(member, members, LENGTH(members))
        json_object_set_new(object, member->name, member->value);
    return object;
}

char *overview_json(const struct overview *overview)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    json_t *outboxes = json_array();
    array_foreach(outbox, overview->outboxes, overview->outbox_count)
        json_array_append_new(outboxes, outbox_json(outbox));
    return json_finish(json_pack("{ss so si ss sb sb so so}", "version", OUTBOXD_VERSION, "host",
                                 json_printable(host), "pid", getpid(), "started",
                                 clock_format(overview->started).text, "healthy", !overview->stuck, "ready",
                                 overview_is_ready(overview), "reload_error",
                                 json_printable(overview->reload_error), "outboxes", outboxes));
}
