#include "inspect/outboxes.h"

#include <sys/param.h>

#include "inspect/topics.h"
#include "postgres/lockers.h"
#include "relay/exactly_once.h"
#include "relay/position.h"
#include "source/discovery.h"

static void note_fixed_topic(struct inspection *in)
{
    const struct outbox_config *config = in->config;
    if (config->topic.text || config->topic_from.constant)
        inspection_destination(in, arena_format(in->arena, "%s%s", config->topic_prefix,
                                                config->topic.text ?: config->topic_from.setting.text));
}

static void check_tenant(struct inspection *all, const struct outbox_config *tenant)
{
    scoped_struct(arena) arena = arena_new();
    struct inspection in = { .report = all->report, .arena = arena, .config = tenant };
    note_fixed_topic(&in);
    if (lockers_check_table(tenant->lent_connection, tenant->table.text, &(struct error){ 0 }))
        source_kind_of(tenant)->check(&in);
    else
        report_finding(in.report, VERDICT_WARNING, "the table is locked, so it was not tried");
    all->backlog += MAX(in.backlog, 0);
    array_foreach(to, in.destinations, in.destination_count) {
        struct destination *sum = inspection_destination(all, to->topic);
        sum->largest = MAX(sum->largest, to->largest);
        sum->highest_partition = MAX(sum->highest_partition, to->highest_partition);
        sum->earliest = MIN(sum->earliest ?: to->earliest, to->earliest ?: sum->earliest);
        sum->has_keyless |= to->has_keyless;
    }
    free(in.destinations);
}

static void check_tenants(struct inspection *in)
{
    struct error err;
    scoped_struct(tenant_tour) tour = tenant_tour_new(in->config, "check", &err);
    size_t count = tour ? tour->tenants.count : 0;
    bool is_connected = tour != NULL;
    for (size_t i = 0; is_connected && i < count; i++) {
        report_tenant(tour->tenants.items[i].tenant);
        const struct outbox_config *tenant = tenant_tour_visit(tour, i, &err);
        is_connected = tenant != NULL;
        if (tenant)
            check_tenant(in, tenant);
    }
    report_end_tenants();
    if (!is_connected)
        report_error(in->report, &err);
    else if (count == 0)
        report_finding(in->report, VERDICT_WARNING, "no table matches `tables` yet");
    else
        report_finding(in->report, VERDICT_OK, "tried %s; a run would send %s",
                       counted(in->arena, (int64_t)count, "tenant"), counted(in->arena, in->backlog, "row"));
}

static void check_table(struct inspection *in, const struct cluster *cluster)
{
    const struct outbox_config *config = in->config;
    note_fixed_topic(in);
    struct error err;
    struct stored_position *position = arena_array(in->arena, struct stored_position, 1);
    if (cluster && (position_look_up(config, in->arena, position, &err) || report_error(in->report, &err)))
        in->position = position;
    source_kind_of(config)->check(in);
    if (in->cluster) {
        scoped(char) id =
            exactly_once_id(config, &(struct source){ .table = in->table, .cluster = in->cluster });
        in->transactional_id = arena_copy(in->arena, slice_of(id)).data;
    }
}

static void check_outbox(struct inspection *in, struct cluster *cluster)
{
    report_heading("outbox %s", in->config->name);
    if (in->config->paused)
        report_finding(in->report, VERDICT_WARNING, "%s is paused, so it sends nothing", in->config->name);
    if (outbox_has_tenants(in->config))
        check_tenants(in);
    else
        check_table(in, cluster);
    if (cluster)
        check_topics(in, cluster);
    else
        report_finding(in->report, VERDICT_UNTRIED, "the topics, since Kafka does not answer");
}

/* A topic, and the first outbox that sends numbers there as its id header. */
struct numbered {
    const char *topic;
    const char *outbox;
    bool is_reported;
};

struct numbered_topics {
    struct numbered *items;
    size_t count;
};

static struct numbered *find_numbered(const struct numbered_topics *topics, const char *topic)
{
    array_foreach(known, topics->items, topics->count)
        if (strcmp(known->topic, topic) == 0)
            return known;
    return NULL;
}

static void check_ids_across(const struct inspection *in, struct numbered_topics *topics)
{
    array_foreach(destination, in->destinations, in->has_counted_ids ? in->destination_count : 0) {
        struct numbered *known = find_numbered(topics, destination->topic);
        if (!known) {
            *array_push(topics->items, topics->count) =
                (struct numbered){ destination->topic, in->config->name, false };
        } else if (!known->is_reported) {
            known->is_reported = true;
            report_finding(in->report, VERDICT_WARNING,
                           "ids may collide in topic \"%s\": outbox %s also sends numbers as its id header",
                           known->topic, known->outbox);
            report_hint("give each outbox that sends there an event_id with a prefix, such as: "
                        "concat('orders:', id)");
        }
    }
}

void check_outboxes(struct report *report, const struct config *config, struct clusters *clusters)
{
    scoped_struct(arena) arena = arena_new();
    struct numbered_topics numbered = { 0 };
    array_foreach(outbox, config->outboxes, config->outbox_count) {
        struct inspection in = { .report = report, .arena = arena, .config = outbox };
        check_outbox(&in, clusters_get(clusters, &outbox->kafka, NULL));
        check_ids_across(&in, &numbered);
        free(in.destinations);
    }
    free(numbered.items);
}
