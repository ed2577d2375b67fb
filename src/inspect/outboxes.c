#include "inspect/outboxes.h"

#include "inspect/topics.h"
#include "relay/exactly_once.h"
#include "relay/position.h"

static void check_outbox(struct inspection *in, const struct kafka_config *kafka, struct cluster *cluster)
{
    const struct outbox_config *config = in->config;
    report_heading("outbox %s", config->name);
    if (config->topic.text || config->topic_from.constant)
        inspection_destination(in, arena_format(in->arena, "%s%s", config->topic_prefix,
                                                config->topic.text ?: config->topic_from.setting.text));

    struct error err;
    struct stored_position *position = arena_array(in->arena, struct stored_position, 1);
    if (cluster &&
        (position_look_up(kafka, config, in->arena, position, &err) || report_error(in->report, &err)))
        in->position = position;
    source_kind_of(config)->check(in);
    if (in->cluster) {
        scoped(char) id =
            exactly_once_id(config, &(struct source){ .table = in->table, .cluster = in->cluster });
        in->transactional_id = arena_copy(in->arena, slice_of(id)).data;
    }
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

void check_outboxes(struct report *report, const struct config *config, struct cluster *cluster)
{
    scoped_struct(arena) arena = arena_new();
    struct numbered_topics numbered = { 0 };
    array_foreach(outbox, config->outboxes, config->outbox_count) {
        struct inspection in = { .report = report, .arena = arena, .config = outbox };
        check_outbox(&in, &config->kafka, cluster);
        check_ids_across(&in, &numbered);
        free(in.destinations);
    }
    free(numbered.items);
}
