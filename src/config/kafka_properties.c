/* librdkafka's properties. No error here quotes a value, nor librdkafka, which does. */
#include <ctype.h>
#include <fnmatch.h>
#include <librdkafka/rdkafka.h>
#include <strings.h>

#include "base/text.h"
#include "config/option.h"

DEFINE_SCOPED(rd_kafka_conf_t, rd_kafka_conf_destroy)

/* A property that is the relay's to set. The user may at most repeat its value. */
struct reserved {
    const char *patterns[2];
    const char *values[2];
    const char *reason;
};

static const struct reserved reserved_properties[] = {
    { { "acks", "request.required.acks" },
      { "all", "-1" },
      "a row could be settled before the replicas have it, and be lost" },
    { { "enable.idempotence" }, { "true", "1" }, "a retry could repeat or reorder records" },
    { { "message.timeout.ms", "delivery.timeout.ms" },
      { "0" },
      "a record that times out could be overtaken by a later one of its key" },
    { { "retries", "message.send.max.retries" },
      { "2147483647" },
      "a record that is given up could be overtaken by a later one of its key" },
    { { "partitioner" },
      { "murmur2_random" },
      "a key must land on the partition that a Java producer would choose" },
    { { "queuing.strategy" }, { "fifo" }, "records must leave in the order of their rows" },
    { { "delivery.report.only.error" },
      { "false", "0" },
      "a row is settled only on the report of its delivery" },
    { { "enabled_events" }, { NULL }, "a row is settled only on the report of its delivery" },
    { { "enable.gapless.guarantee" },
      { "false", "0" },
      "one refused record would stop the producer for every key" },
    { { "api.version.request" }, { "true", "1" }, "idempotence and headers depend on it" },
    { { "transactional.id" },
      { NULL },
      "the relay names its own transactions, with \"delivery: exactly_once\"" },
    { { "bootstrap.servers", "metadata.broker.list" }, { NULL }, "brokers come from kafka.brokers only" },
    { { "test.mock.*" }, { NULL }, "rows would be settled against a mock cluster, and be lost" },
    { { "topic.blacklist" }, { NULL }, "the rows of a hidden topic would wait for ever" },
    { { "plugin.library.paths" },
      { NULL },
      "a plugin could change any of the settings that the promises rest on" },
};

enum {
    MAX_IN_FLIGHT = 5, /* Kafka's limit for an idempotent producer */
    MAX_NAME_BYTES = 80,
};

/* librdkafka also takes a topic's property with "topic." in front. */
static bool name_matches(const char *pattern, const char *name)
{
    static const char prefix[] = "topic.";
    if (!pattern)
        return false;
    return fnmatch(pattern, name, 0) == 0 ||
           (text_starts_with(name, prefix) && fnmatch(pattern, name + strlen(prefix), 0) == 0);
}

static bool repeats_ours(const struct reserved *reserved, const char *value)
{
    for (size_t i = 0; i < LENGTH(reserved->values); i++)
        if (reserved->values[i] && strcasecmp(value, reserved->values[i]) == 0)
            return true;
    return false;
}

static bool check_promises(const struct field *field, const char *name, const char *value)
{
    array_foreach(reserved, reserved_properties, LENGTH(reserved_properties)) {
        bool applies = name_matches(reserved->patterns[0], name) || name_matches(reserved->patterns[1], name);
        if (!applies || repeats_ours(reserved, value))
            continue;
        field_refuse(field, "not allowed: %s", reserved->reason);
        if (reserved->values[0])
            return error_hint(field->err, "remove it; the relay sets it to %s", reserved->values[0]);
        return error_hint(field->err, "remove it");
    }
    if (name_matches("max.in.flight*", name) && strtol(value, NULL, 0) > MAX_IN_FLIGHT) {
        field_refuse(field, "not allowed: idempotence keeps the order of at most %d requests", MAX_IN_FLIGHT);
        return error_hint(field->err, "remove it, or lower it");
    }
    return true;
}

#define MANUAL_HINT "see CONFIGURATION.md in librdkafka's documentation"

static bool is_property(rd_kafka_conf_t *scratch, const char *name)
{
    char unused[256];
    return rd_kafka_conf_set(scratch, name, "", unused, sizeof unused) != RD_KAFKA_CONF_UNKNOWN;
}

/* librdkafka has no list of its properties, so it is asked about each name that is one slip away. */
static const char *nearest_property(struct arena *arena, rd_kafka_conf_t *scratch, const char *typed)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyz.";
    scoped(char) name = must(strndup(typed, MAX_NAME_BYTES));
    for (char *c = name; *c; c++)
        *c = (char)(strchr("_-", *c) ? '.' : tolower((unsigned char)*c));
    for (int at = 0; at <= (int)strlen(name); at++) {
        const char *rest = name + at;
        /* The last letter is the NUL, which puts nothing in. */
        array_foreach(letter, letters, sizeof letters) {
            const char *tries[] = {
                arena_format(arena, "%.*s%.1s%s", at, name, letter, rest),
                arena_format(arena, "%.*s%.1s%s", at, name, letter, rest + (*rest != '\0')),
                strlen(rest) < 2 ? name
                                 : arena_format(arena, "%.*s%c%c%s", at, name, rest[1], rest[0], rest + 2),
            };
            array_foreach(each, tries, LENGTH(tries))
                if (is_property(scratch, *each))
                    return arena_copy(arena, slice_of(*each)).data;
        }
    }
    return NULL;
}

static bool refuse_name(const struct field *field, rd_kafka_conf_t *scratch, const struct node_entry *entry)
{
    if (entry->value->kind == NODE_NULL)
        return field_refuse_stray_key(field, entry);
    refuse_at(field->err, entry->key->position, "%s: librdkafka %s has no property \"%s\"", field->name,
              rd_kafka_version_str(), node_key_shown(field->arena, entry->key));
    const char *nearest = nearest_property(field->arena, scratch, entry->key->text);
    return nearest ? error_hint(field->err, "did you mean \"%s\"?", nearest)
                   : error_hint(field->err, MANUAL_HINT);
}

static bool refuse_value(const struct field *field, rd_kafka_conf_t *scratch, const char *name)
{
    field_refuse(field, "this build of librdkafka %s does not accept the value", rd_kafka_version_str());
    if (name_matches("security.protocol", name))
        return error_hint(field->err, "it takes plaintext, ssl, sasl_plaintext, sasl_ssl");
    if (name_matches("compression.type", name) || name_matches("compression.codec", name))
        return error_hint(field->err, "it takes none, gzip, snappy, lz4, zstd");

    /* Its refusal of a value that nothing takes gives the range, and quotes no secret. */
    char refusal[256] = "";
    char min[32];
    char max[32];
    rd_kafka_conf_set(scratch, name, "-2147483647", refusal, sizeof refusal);
    if (sscanf(strstr(refusal, "allowed range") ?: "", "allowed range %31[^.]..%31s", min, max) == 2)
        return error_hint(field->err, "it takes %s .. %s", min, max);
    return error_hint(field->err, strstr(refusal, "true or false") ? "it takes true, false" : MANUAL_HINT);
}

/* librdkafka stops reading a number at the first letter, so it would take "1s" for 1 ms and "1MB" for 1 byte.
 */
static bool lost_its_unit(const rd_kafka_conf_t *scratch, struct property property)
{
    char *rest;
    (void)strtod(property.value, &rest);
    if (!isdigit((unsigned char)*property.value) || rest[strspn(rest, " \t\r\n")] == '\0')
        return false;
    size_t kept = 0;
    return rd_kafka_conf_get(scratch, property.name, NULL, &kept) == RD_KAFKA_CONF_OK &&
           kept <= strlen(property.value);
}

static rd_kafka_conf_res_t try_property(rd_kafka_conf_t *scratch, struct property property)
{
    char unused[256];
    rd_kafka_conf_res_t result =
        rd_kafka_conf_set(scratch, property.name, property.value, unused, sizeof unused);
    return result == RD_KAFKA_CONF_OK && lost_its_unit(scratch, property) ? RD_KAFKA_CONF_INVALID : result;
}

static bool add_property(const struct field *field, const struct node_entry *entry,
                         struct properties *properties)
{
    scoped(rd_kafka_conf_t) scratch = rd_kafka_conf_new();
    struct field inner = field_entry(field, entry);
    struct property property = { entry->key->text, entry->value->text };
    /* "${VAR:-}" must be able to leave a property unset, which to librdkafka is not the same as empty. */
    if (entry->value->kind == NODE_NULL || (entry->value->substituted && !*property.value))
        return is_property(scratch, property.name) || refuse_name(field, scratch, entry);
    if (entry->value->kind != NODE_SCALAR) {
        field_refuse(&inner, "expected a single value, but got %s", node_kind_name(entry->value));
        return error_hint(field->err, "a property keeps its dots and commas: \"compression.type: lz4\"");
    }
    const char *bare = trimmed(field->arena, slice_of(property.value));
    if (!check_promises(&inner, property.name, bare))
        return false;

    if (is_oidc_property(property.name)) {
        properties->items[properties->count++] = (struct property){ property.name, bare };
        return true;
    }
    rd_kafka_conf_res_t result = try_property(scratch, property);
    if (result == RD_KAFKA_CONF_INVALID) {
        /* Text is kept exactly, but a word such as lz4 may have a block scalar's newline after it. */
        property.value = bare;
        result = try_property(scratch, property);
    }
    if (result != RD_KAFKA_CONF_OK)
        return result == RD_KAFKA_CONF_UNKNOWN ? refuse_name(field, scratch, entry)
                                               : refuse_value(&inner, scratch, property.name);
    properties->items[properties->count++] = property;
    return true;
}

bool parse_kafka_properties(const struct field *field, void *target)
{
    struct properties *properties = target;
    if (!field_expect(field, NODE_MAP))
        return false;
    properties->items = arena_array(field->arena, struct property, field->node->count);
    for (const struct node_entry *entry = field->node->entries; entry; entry = entry->next)
        if (!add_property(field, entry, properties))
            return false;
    return true;
}
