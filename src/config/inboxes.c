#include "base/topic.h"
#include "config/option.h"

enum {
    MAX_INBOXES = 1000, /* each takes a thread, a connection and a consumer */
    MAX_NAME_BYTES = 200,
};

static bool check_topics(const struct binding *binding, const struct inbox_config *inbox)
{
    if (inbox->topics.count == 0)
        return binding_refuse(binding, "topics", "at least one is required");
    for (size_t i = 0; i < inbox->topics.count; i++) {
        const char *topic = inbox->topics.items[i];
        if (!topic_name_is_legal(slice_of(topic))) {
            binding_refuse(binding, "topics", "number %zu is not a legal topic name", i + 1);
            return error_hint(binding->err, "a topic's name is " TOPIC_NAME_RULE);
        }
        if (names_include((struct names){ .items = inbox->topics.items, .count = i }, topic))
            return binding_refuse(binding, "topics", "number %zu repeats an earlier one", i + 1);
    }
    if (!names_include(inbox->topics, inbox->dead_letter.topic))
        return true;
    binding_refuse(binding, "topics", "one of these is also the dead-letter topic");
    return error_hint(binding->err,
                      "give dead_letter.topic another name, or a bad record would go round for ever");
}

bool finish_inbox(const struct binding *binding, void *target)
{
    struct inbox_config *inbox = target;
    if (strlen(inbox->name) > MAX_NAME_BYTES)
        return binding_refuse(binding, "name", "a name has at most %d bytes", MAX_NAME_BYTES);
    inbox->has_default_group = !inbox->group;
    inbox->group = inbox->group ?: arena_format(binding->arena, "outboxd.%s", inbox->name);
    inbox->dead_letter.topic =
        inbox->dead_letter.topic ?: default_topic(binding->arena, "outboxd.dlq.", inbox->name);
    return check_topic_name(binding, "dead_letter.topic", inbox->dead_letter.topic) &&
           check_topics(binding, inbox) && check_retry(binding, &inbox->retry);
}

static bool refuse_duplicate(const struct field *list, const struct node *item, const char *what,
                             const char *hint)
{
    refuse_at(list->err, item->position, "this inbox has the same %s", what);
    return error_hint(list->err, "%s", hint);
}

static bool check_against_others(const struct field *list, const struct node *item,
                                 const struct config *config, const struct inbox_config *inbox)
{
    static const char rename[] = "names are unique among outboxes and inboxes: change one";
    array_foreach(outbox, config->outboxes, config->outbox_count)
        if (strcmp(outbox->name, inbox->name) == 0)
            return refuse_duplicate(list, item, "name as an outbox", rename);
    for (const struct inbox_config *other = config->inboxes; other != inbox; other++) {
        if (strcmp(other->name, inbox->name) == 0)
            return refuse_duplicate(list, item, "name as an earlier one", rename);
        if (strcmp(other->group, inbox->group) == 0)
            return refuse_duplicate(list, item, "group as an earlier one",
                                    "each would miss what the other has read: give one its own group");
    }
    return true;
}

bool parse_inboxes(const struct field *field, void *target)
{
    struct config *config = target;
    if (!field_expect(field, NODE_LIST))
        return false;
    if (field->node->count > MAX_INBOXES)
        return field_refuse(field, "there are more than %d", MAX_INBOXES);
    config->inboxes = arena_array(field->arena, struct inbox_config, field->node->count);
    for (const struct node_entry *item = field->node->entries; item; item = item->next) {
        struct inbox_config *inbox = &config->inboxes[config->inbox_count++];
        if (!bind_map(field->arena, &inbox_options, item->value, inbox, field->err) ||
            !check_against_others(field, item->value, config, inbox))
            return false;
        if (!inbox->postgres.items)
            inbox->postgres = config->postgres;
    }
    return true;
}
