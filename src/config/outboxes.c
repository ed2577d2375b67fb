/* What no single key decides: defaults that follow from other keys, and checks across keys and outboxes. */
#include <ctype.h>
#include <strings.h>

#include "base/topic.h"
#include "config/budget.h"
#include "config/option.h"
#include "config/sources.h"
#include "config/tenants.h"

enum {
    MAX_OUTBOXES = 1000,
    USUAL_BATCH = 1000,
    LARGEST_BATCH = 6500, /* which keeps the daemon under 30 MB */
    MAX_EXACTLY_ONCE_BATCH = 10000,
};

const char *bare_table_name(struct arena *arena, const char *table)
{
    char *name = arena_alloc(arena, strlen(table) + 1);
    size_t length = 0;
    bool quoted = false;
    for (const char *c = table; *c; c++) {
        if (quoted && c[0] == '"' && c[1] == '"')
            name[length++] = *c++;
        else if (*c == '"')
            quoted = !quoted;
        else if (*c == '.' && !quoted)
            length = 0;
        else
            name[length++] = *c;
    }
    return trimmed(arena, (struct slice){ name, length });
}

const char *default_topic(struct arena *arena, const char *prefix, const char *name)
{
    char *legal = arena_alloc(arena, strlen(name) + 1);
    char *end = legal;
    for (const char *c = name; *c; c++) {
        bool continues_character = (*c & 0xc0) == 0x80;
        if (*c == '.' || topic_name_is_legal((struct slice){ c, 1 }))
            *end++ = *c;
        else if (!continues_character)
            *end++ = '_';
    }
    return arena_format(arena, "%s%s", prefix, legal);
}

struct outbox_config outbox_sending_to(const struct outbox_config *outbox, const char *topic)
{
    struct outbox_config copy = *outbox;
    if (topic) {
        copy.topic.text = NULL;
        copy.topic_prefix = "";
        copy.topic_from = (struct value){ { topic, "--to" }, .constant = true };
    }
    return copy;
}

static void fill_schema_outbox(struct outbox_config *outbox)
{
    const struct {
        struct setting *setting;
        const char *text;
    } defaults[] = {
        { &outbox->topic_from.setting, outbox->topic.text ? NULL : "topic" },
        { &outbox->key.setting, "key" },
        { &outbox->event_id.setting, "event_id" },
        { &outbox->headers_from.setting, "headers" },
    };
    array_foreach(it, defaults, LENGTH(defaults))
        it->setting->text = it->setting->text ?: it->text;
}

static bool find_table(const struct binding *binding, struct outbox_config *outbox)
{
    if (outbox->tables.count == 0)
        return binding_require(binding, "table");
    if (outbox->table.text) {
        binding_refuse(binding, "tables", "cannot be used together with table");
        return error_hint(binding->err, "put that table in this list, with its schema");
    }
    const char *schema;
    const char *table;
    array_foreach(pattern, outbox->tables.items, outbox->tables.count)
        if (!table_name_split(binding->arena, *pattern, &schema, &table)) {
            binding_refuse(binding, "tables", "each pattern is a schema and a table, with a dot between");
            return error_hint(binding->err, "write tenant_*.outbox, or public.outbox_*");
        }
    outbox->table = (struct setting){ outbox->tables.items[0], outbox->tables.where };
    return true;
}

static bool check_tenants(const struct binding *binding, const struct outbox_config *outbox)
{
    if (outbox->tables.count == 0 || outbox_can_share_lanes(outbox))
        return true;
    const char *key = !source_kind_of(outbox)->can_share_connections ? "source"
                      : outbox->listen                               ? "listen"
                                                                     : "delivery";
    binding_refuse(binding, key,
                   "this needs a connection for each table, and those of `tables` cannot be counted");
    return error_hint(binding->err, "remove this, or list the tables one by one");
}

static bool fill_defaults(const struct binding *binding, struct outbox_config *outbox)
{
    if (!outbox->name)
        outbox->name = bare_table_name(binding->arena, outbox->table.text);
    if (!*outbox->name) {
        binding_refuse(binding, "table", "the table's name is missing");
        return error_hint(binding->err, "write name, or schema.name");
    }
    if (strcmp(outbox->table.text, SCHEMA_OUTBOX) == 0)
        fill_schema_outbox(outbox);
    outbox->largest_batch = outbox->batch_size ?: LARGEST_BATCH;
    outbox->batch_size = outbox->batch_size ?: USUAL_BATCH;
    if (!outbox->dead_letter.topic)
        outbox->dead_letter.topic = default_topic(binding->arena, "outboxd.dlq.", outbox->name);
    if (!outbox->marker_topic)
        outbox->marker_topic = default_topic(binding->arena, "outboxd.markers.", outbox->name);
    return true;
}

bool refuse_for_source(const struct binding *binding, const struct outbox_config *outbox, const char *key,
                       const char *reason)
{
    binding_refuse(binding, key, "\"source: %s\" %s", source_names[outbox->source], reason);
    return error_hint(binding->err, "remove this, or use \"source: %s\"", source_names[0]);
}

static bool finish_source(const struct binding *binding, struct outbox_config *outbox)
{
    array_foreach(option, outbox_options.options, outbox_options.count)
        for (unsigned other = 0; source_names[other]; other++)
            if (other != outbox->source && option_is_in(option, source_names[other]) &&
                binding_has(binding, option->name)) {
                binding_refuse(binding, option->name, "this needs \"source: %s\"", source_names[other]);
                return error_hint(binding->err, "add that, or remove this");
            }
    const struct source_kind *kind = source_kind_of(outbox);
    for (const struct unused_key *key = kind->unused_keys; key && key->name; key++)
        if (binding_has(binding, key->name))
            return refuse_for_source(binding, outbox, key->name, key->reason);
    return kind->finish_config(binding, outbox);
}

static bool check_one_topic(const struct binding *binding, const struct outbox_config *outbox)
{
    bool fixed = outbox->topic.text;
    bool computed = outbox->topic_from.setting.text;
    if (fixed != computed)
        return true;
    if (fixed)
        binding_refuse(binding, "topic_from", "cannot be used together with topic");
    else
        refuse_at(binding->err, binding->map->position, "one of topic and topic_from is required");
    return error_hint(binding->err,
                      "topic is a fixed name; topic_from takes it from a column or an expression");
}

bool check_topic_name(const struct binding *binding, const char *key, const char *name)
{
    if (topic_name_is_legal(slice_of(name)))
        return true;
    binding_refuse(binding, key, "this does not give a legal topic name");
    return error_hint(binding->err, "a topic's name is " TOPIC_NAME_RULE "%s",
                      strcmp(key, "topic") == 0 ? "; for an SQL expression, use topic_from" : "");
}

static bool check_topic_names(const struct binding *binding, const struct outbox_config *outbox)
{
    if (outbox->tables.count > 0)
        outbox = tenant_config(binding->arena, outbox, (struct tenant){ "schema", "table", "schema.table" });
    if (!check_topic_name(binding, "topic_prefix",
                          arena_format(binding->arena, "%sx", outbox->topic_prefix)) ||
        !check_topic_name(binding, "dead_letter.topic", outbox->dead_letter.topic))
        return false;
    if (!outbox->topic.text && !outbox->topic_from.constant)
        return true;

    const char *key = binding_has(binding, "topic") ? "topic" : "topic_from";
    const char *topic = arena_format(binding->arena, "%s%s", outbox->topic_prefix,
                                     outbox->topic.text ?: outbox->topic_from.setting.text);
    if (strcmp(topic, outbox->dead_letter.topic) == 0) {
        binding_refuse(binding, key, "this is also the dead-letter topic");
        return error_hint(binding->err,
                          "give dead_letter.topic another name, or consumers would get the bad rows");
    }
    return check_topic_name(binding, key, topic);
}

bool check_retry(const struct binding *binding, const struct retry_config *retry)
{
    if (retry->initial <= retry->max)
        return true;
    binding_refuse(binding, binding_has(binding, "retry.initial") ? "retry.initial" : "retry.max",
                   "the first wait is longer than the longest");
    return error_hint(binding->err, "lower retry.initial, or raise retry.max");
}

static bool check_delivery(const struct binding *binding, const struct outbox_config *outbox)
{
    if (outbox->delivery != DELIVERY_EXACTLY_ONCE)
        return true;
    if (outbox->pooled == POOLING_ON)
        binding_refuse(binding, "pooled", "exactly_once needs a direct connection, to keep its lock");
    else if (outbox->ordering == ORDERING_NONE)
        binding_refuse(binding, "ordering", "exactly_once needs a single owner, which only \"key\" gives");
    else if (outbox->lanes > 1)
        binding_refuse(binding, "lanes", "exactly_once needs a single lane");
    else if (outbox->batch_size > MAX_EXACTLY_ONCE_BATCH)
        binding_refuse(binding, "batch_size", "exactly_once takes at most %d rows a batch",
                       MAX_EXACTLY_ONCE_BATCH);
    else
        return check_topic_name(binding, "marker_topic", outbox->marker_topic);
    return error_hint(binding->err, "change this, or use \"delivery: at_least_once\"");
}

static bool check_listen(const struct binding *binding, const struct outbox_config *outbox)
{
    const char *channel = outbox->listen;
    if (channel && (strcasecmp(channel, "true") == 0 || strcasecmp(channel, "on") == 0)) {
        binding_refuse(binding, "listen", "this is the name of a NOTIFY channel, not a switch");
        return error_hint(binding->err, "name the channel that a trigger such as sql/notify.sql's notifies");
    }
    if (!channel || outbox->pooled != POOLING_ON)
        return true;
    binding_refuse(binding, "listen", "notifications do not pass through a transaction pooler");
    return error_hint(binding->err, "remove this, or give the outbox a direct connection");
}

static bool check_cleanup(const struct binding *binding, const struct outbox_config *outbox)
{
    if (!binding_has(binding, "cleanup.column") && !binding_has(binding, "cleanup.after"))
        return true;
    if (!binding_require(binding, "cleanup.column") || !binding_require(binding, "cleanup.after"))
        return false;
    if (strcmp(outbox->sent.text, "delete") != 0)
        return true;
    binding_refuse(binding, "cleanup.column", "\"sent: delete\" leaves no sent rows to clean up");
    return error_hint(binding->err, "remove cleanup, or mark rows instead, as in \"sent: sent_at = now()\"");
}

/* PostgreSQL would take "+02:00" and "UTC+2" the POSIX way, as two hours behind UTC. */
static bool check_time_zone(const struct binding *binding, const struct outbox_config *outbox)
{
    const char *zone = outbox->time_zone.text;
    bool is_name = !zone || isalpha((unsigned char)*zone);
    for (const char *c = zone; c && *c; c++)
        is_name &= isalpha((unsigned char)*c) || *c == '/' || *c == '_' ||
                   (strchr(zone, '/') && strchr("0123456789+-", *c));
    if (is_name)
        return true;
    binding_refuse(binding, "time_zone", "this is not the name of a time zone");
    return error_hint(binding->err,
                      "write UTC, or a place such as Europe/Helsinki; pg_timezone_names lists them");
}

static bool check_cloudevents(const struct binding *binding)
{
    bool wanted = binding_has(binding, "cloudevents.type") || binding_has(binding, "cloudevents.source") ||
                  binding_has(binding, "cloudevents.content_type");
    return !wanted ||
           (binding_require(binding, "cloudevents.type") && binding_require(binding, "cloudevents.source"));
}

bool finish_outbox(const struct binding *binding, void *target)
{
    struct outbox_config *outbox = target;
    return find_table(binding, outbox) && fill_defaults(binding, outbox) && check_tenants(binding, outbox) &&
           finish_source(binding, outbox) && check_one_topic(binding, outbox) &&
           check_topic_names(binding, outbox) && check_retry(binding, &outbox->retry) &&
           check_delivery(binding, outbox) && check_listen(binding, outbox) &&
           check_cleanup(binding, outbox) && check_time_zone(binding, outbox) && check_cloudevents(binding) &&
           finish_encoding(binding, outbox);
}

/* `other` starts at the first of the list's outboxes. */
static bool check_against_earlier(const struct field *list, const struct node_entry *item,
                                  const struct outbox_config *other, const struct outbox_config *outbox)
{
    for (const struct node_entry *earlier = list->node->entries; earlier != item;
         earlier = earlier->next, other++) {
        if (strcmp(other->name, outbox->name) == 0) {
            refuse_at(list->err, item->value->position,
                      "this outbox has the same name as the one on line %zu", earlier->value->position.line);
            return error_hint(list->err,
                              "names are unique, and default to the table's: give one its own \"name:\"");
        }
        if (outbox->position_name && other->source == outbox->source &&
            strcmp(other->position_name, outbox->position_name) == 0) {
            const char *key = source_kind_of(outbox)->position_key;
            refuse_at(list->err, item->value->position, "this outbox has the same %s as the one on line %zu",
                      strchr(key, '.') + 1, earlier->value->position.line);
            return error_hint(list->err, "each would miss what the other has read: give one its own %s", key);
        }
    }
    return true;
}

bool parse_outboxes(const struct field *field, void *target)
{
    struct config *config = target;
    if (!field_expect(field, NODE_LIST))
        return false;
    if (field->node->count > MAX_OUTBOXES)
        return field_refuse(field, "there are more than %d", MAX_OUTBOXES);
    config->outboxes = arena_array(field->arena, struct outbox_config, field->node->count);
    struct outbox_configs *all = arena_array(field->arena, struct outbox_configs, 1);
    *all = (struct outbox_configs){ config->outboxes, field->node->count };
    for (const struct node_entry *item = field->node->entries; item; item = item->next) {
        struct outbox_config *outbox = &config->outboxes[config->outbox_count++];
        if (!bind_map(field->arena, &outbox_options, item->value, outbox, field->err) ||
            !check_against_earlier(field, item, config->outboxes, outbox))
            return false;
        if (!outbox->postgres.items)
            outbox->postgres = config->postgres;
        outbox->all = all;
    }
    return true;
}
