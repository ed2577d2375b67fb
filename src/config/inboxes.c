#include <strings.h>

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

static bool check_handler(const struct binding *binding, const struct inbox_config *inbox)
{
    static const char *const http_keys[] = { "saga",        "concurrency",          "timeout",     "headers",
                                             "tls.ca_file", "tls.certificate_file", "tls.key_file" };
    if (inbox->url.text && inbox->handler.text)
        return binding_refuse(binding, "url", "give either this or handler");
    if (inbox->url.text)
        return !inbox->tls.key_file || binding_require(binding, "tls.certificate_file");
    array_foreach(key, http_keys, LENGTH(http_keys))
        if (binding_has(binding, *key))
            return binding_refuse(binding, *key, "this is only for an inbox with url");
    return binding_require(binding, "handler");
}

/* No error quotes a value, which may be a secret. */
bool parse_http_headers(const struct field *field, void *target)
{
    static const char token[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_.";
    static const char *const ours[] = { "Idempotency-Key", "Content-Length", "Transfer-Encoding" };
    struct properties *headers = target;
    if (!field_expect(field, NODE_MAP))
        return false;
    headers->items = arena_array(field->arena, struct property, field->node->count);
    for (const struct node_entry *entry = field->node->entries; entry; entry = entry->next) {
        const char *name = entry->key->text ?: "";
        if (!*name || name[strspn(name, token)])
            return refuse_at(field->err, entry->key->position, "%s: this is not the name of an HTTP header",
                             field->name);
        struct field inner = field_entry(field, entry);
        const char *value;
        if (!field_text(&inner, &value))
            return false;
        array_foreach(own, ours, LENGTH(ours))
            if (strcasecmp(*own, name) == 0)
                return field_refuse(&inner, "the daemon sets this header");
        if (value && strpbrk(value, "\r\n"))
            return field_refuse(&inner, "a header's value is one line");
        if (value)
            headers->items[headers->count++] = (struct property){ name, value };
    }
    return true;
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
    return check_handler(binding, inbox) &&
           check_topic_name(binding, "dead_letter.topic", inbox->dead_letter.topic) &&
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
