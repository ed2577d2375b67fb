#include "inspect/outboxes.h"

#include "inspect/inspection.h"
#include "relay/exactly_once.h"

static void check_poller(struct inspection *in)
{
    struct error err;
    struct poller *poller = poller_open(in->config, NULL, &err);
    if (!poller) {
        report_error(in->report, &err);
        return;
    }
    scoped_struct(source) source = &poller->source;
    report_finding(in->report, VERDICT_OK, "PostgreSQL accepts all of the config's SQL");
    in->poller = poller;
    in->pg = poller->pg;
    in->mapping = poller->mapping;
    in->from = poller->from;
    in->unsent = poller->pending;
    const PGconn *conn = in->pg->conn;
    in->claims = arena_format(in->arena, "%s %s %s %s %s", PQhost(conn), PQport(conn), PQdb(conn), in->from,
                              in->unsent);
    if (in->config->delivery == DELIVERY_EXACTLY_ONCE) {
        scoped(char) id = exactly_once_id(&(struct relay){ .config = in->config, .source = source });
        in->transactional_id = arena_copy(in->arena, slice_of(id)).data;
    }

    void (*const checks[])(struct inspection *) = {
        check_backlog, check_records,   check_plan,    check_dead_rows,   check_settling,
        check_order,   check_event_ids, check_cleanup, check_other_slots,
    };
    for (size_t i = 0; i < LENGTH(checks) && !in->pg->broken; i++)
        checks[i](in);
}

static void check_outbox(struct inspection *in, struct cluster *cluster)
{
    const struct outbox_config *config = in->config;
    report_heading("outbox %s", config->name);
    if (config->topic.text || config->topic_from.constant)
        inspection_destination(in, arena_format(in->arena, "%s%s", config->topic_prefix,
                                                config->topic.text ?: config->topic_from.setting.text));

    bool may_go_on = check_access(in);
    scoped_struct(pg) pg = in->pg;
    if (may_go_on)
        (config->source == SOURCE_WAL ? check_replication : check_poller)(in);
    else
        report_finding(in->report, VERDICT_UNTRIED, "the config's SQL, the backlog and the index");

    if (cluster)
        check_topics(in, cluster);
    else
        report_finding(in->report, VERDICT_UNTRIED, "the topics, since Kafka does not answer");
}

static const char *shared_topic(const struct inspection *a, const struct inspection *b)
{
    array_foreach(ours, a->destinations, a->destination_count)
        array_foreach(theirs, b->destinations, b->destination_count)
            if (strcmp(ours->topic, theirs->topic) == 0)
                return ours->topic;
    return NULL;
}

static void check_ids_across(const struct inspection *in, const struct inspection *earlier)
{
    const char *topic = in->has_counted_ids && earlier->has_counted_ids ? shared_topic(in, earlier) : NULL;
    if (!topic)
        return;
    report_finding(in->report, VERDICT_WARNING,
                   "ids may collide in topic \"%s\": outbox %s also sends numbers as its id header", topic,
                   earlier->config->name);
    report_hint("give one of them an event_id with a prefix, such as: concat('orders:', id)");
}

static void check_rows_across(const struct inspection *in, const struct inspection *earlier)
{
    if (!in->claims || !earlier->claims || strcmp(in->claims, earlier->claims) != 0)
        return;
    report_finding(in->report, VERDICT_PROBLEM,
                   "outbox %s takes the same rows, so each row would go to only one of the two",
                   earlier->config->name);
    report_hint("to send each row twice, give each outbox a column of its own for `pending` and `sent`");
}

void check_outboxes(struct report *report, const struct config *config, struct cluster *cluster)
{
    scoped_struct(arena) arena = arena_new();
    struct inspection *inspections = arena_array(arena, struct inspection, config->outbox_count);
    for (size_t i = 0; i < config->outbox_count; i++) {
        struct inspection *in = &inspections[i];
        *in = (struct inspection){ .report = report, .arena = arena, .config = &config->outboxes[i] };
        check_outbox(in, cluster);
        arena_adopt(arena, in->destinations, free);
        array_foreach(earlier, inspections, i) {
            check_rows_across(in, earlier);
            check_ids_across(in, earlier);
        }
    }
}
