#include "inspect/inboxes.h"

#include "inbox/endpoint.h"
#include "inbox/handler.h"
#include "inspect/topics.h"
#include "kafka/group.h"
#include "registry/cache.h"

/* Gives the mark of its database, or NULL. */
static const char *check_handler(struct report *report, struct arena *arena, const struct inbox_config *inbox)
{
    struct error err;
    scoped_struct(handler) handler = handler_open(inbox, NULL, &err);
    if (!handler) {
        report_error(report, &err);
        return NULL;
    }
    report_finding(report, VERDICT_OK, "the schema is installed, and this role may call %s",
                   inbox->handler.text ?: "its functions");
    if (inbox->url.text && endpoint_reach(inbox, &err))
        report_finding(report, VERDICT_OK, "the endpoint takes connections");
    else if (inbox->url.text)
        report_error(report, &err);
    report_finding(report, VERDICT_UNTRIED, "what the handler does, since only a record would show it");
    return arena_format(arena, "%s", handler->owner);
}

/* Which schemas it needs, only records will tell. That the registry knows of none will do for an answer. */
static void check_registry(struct report *report, const struct inbox_config *inbox)
{
    struct schema_answer answer = schema_look_up(inbox->registry, "schemas/ids/2147483647", 0, MINUTE);
    if (answer.schema || answer.kind == FAULT_TOPIC)
        report_finding(report, VERDICT_OK, "the schema registry answers");
    else
        report_finding(report, VERDICT_PROBLEM, "%s", answer.reason);
}

static void check_group(struct inspection *in, const struct inbox_config *inbox, const char *owner,
                        struct cluster *cluster)
{
    struct error err;
    struct group_lag lag;
    if (!group_measure(cluster, inbox->group, inbox->topics, inbox->has_default_group ? owner : NULL, &lag,
                       &err))
        report_error(in->report, &err);
    else if (lag.partitions > 0)
        report_finding(in->report, VERDICT_OK, "group \"%s\" has up to %s to read, in %s", inbox->group,
                       counted(in->arena, lag.offsets, "record"),
                       counted(in->arena, (int64_t)lag.partitions, "partition"));
}

void check_inboxes(struct report *report, const struct config *config, struct clusters *clusters)
{
    scoped_struct(arena) arena = arena_new();
    struct inspection in = { .report = report, .arena = arena };
    array_foreach(inbox, config->inboxes, config->inbox_count) {
        report_heading("inbox %s", inbox->name);
        if (inbox->paused)
            report_finding(report, VERDICT_WARNING, "%s is paused, so it handles nothing", inbox->name);
        struct cluster *cluster = clusters_get(clusters, &inbox->kafka, NULL);
        const char *owner = check_handler(report, arena, inbox);
        if (inbox->registry)
            check_registry(report, inbox);
        if (!cluster) {
            report_finding(report, VERDICT_UNTRIED, "the topics, since Kafka does not answer");
            continue;
        }
        check_inbox_topics(&in, inbox, cluster);
        check_group(&in, inbox, owner, cluster);
    }
}
