/* Whether two configs, or two connections in one, mean the same. */
#include "base/text.h"
#include "config/option.h"

static bool same_text(const char *a, const char *b)
{
    return slice_equal(slice_of(a), slice_of(b));
}

static bool same_setting(const struct setting *a, const struct setting *b)
{
    return same_text(a->text, b->text);
}

static bool same_value(const struct value *a, const struct value *b)
{
    return a->constant == b->constant && same_setting(&a->setting, &b->setting);
}

static bool same_names(const struct names *a, const struct names *b)
{
    bool same = a->count == b->count;
    for (size_t i = 0; same && i < a->count; i++)
        same = same_text(a->items[i], b->items[i]);
    return same;
}

bool config_same_properties(const struct properties *a, const struct properties *b)
{
    bool same = a->count == b->count;
    for (size_t i = 0; same && i < a->count; i++)
        same =
            same_text(a->items[i].name, b->items[i].name) && same_text(a->items[i].value, b->items[i].value);
    return same;
}

static bool same_headers(const struct header_values *a, const struct header_values *b)
{
    bool same = a->count == b->count;
    for (size_t i = 0; same && i < a->count; i++)
        same = same_text(a->items[i].name, b->items[i].name) &&
               same_value(&a->items[i].value, &b->items[i].value);
    return same;
}

/* The parser tells the type. One that is missing here makes everything differ, which a unit test notices. */
static bool same_option(option_parser *parse, const void *a, const void *b)
{
    if (parse == parse_setting || parse == parse_condition || parse == parse_settlement ||
        parse == parse_http_url)
        return same_setting(a, b);
    if (parse == parse_text)
        return same_text(*(const char *const *)a, *(const char *const *)b);
    if (parse == parse_value)
        return same_value(a, b);
    if (parse == parse_kafka)
        return config_same_kafka(a, b);
    if (parse == parse_names || parse == parse_brokers)
        return same_names(a, b);
    if (parse == parse_postgres || parse == parse_http_headers || parse == parse_kafka_properties)
        return config_same_properties(a, b);
    if (parse == parse_headers)
        return same_headers(a, b);
    size_t size = parse == parse_duration                         ? sizeof(usec_t)
                  : parse == parse_size                           ? sizeof(size_t)
                  : parse == parse_count || parse == parse_choice ? sizeof(unsigned)
                                                                  : 0;
    return size > 0 && memcmp(a, b, size) == 0;
}

static bool same_options(const struct option_table *table, const void *a, const void *b)
{
    array_foreach(option, table->options, table->count)
        if (!same_option(option->parse, (const char *)a + option->offset, (const char *)b + option->offset))
            return false;
    return true;
}

bool config_same_registry(const struct registry_config *a, const struct registry_config *b)
{
    if (!a || !b)
        return a == b;
    return same_setting(&a->url, &b->url) && same_text(a->username, b->username) &&
           same_text(a->password, b->password) && same_text(a->token, b->token) &&
           same_text(a->tls.ca_file, b->tls.ca_file) &&
           same_text(a->tls.certificate_file, b->tls.certificate_file) &&
           same_text(a->tls.key_file, b->tls.key_file);
}

bool config_same_outbox(const struct outbox_config *a, const struct outbox_config *b)
{
    return same_options(&outbox_options, a, b) && a->largest_batch == b->largest_batch &&
           a->neighbours_version == b->neighbours_version && config_same_registry(a->registry, b->registry);
}

bool config_same_rows(const struct outbox_config *a, const struct outbox_config *b)
{
    return same_text(a->name, b->name) && config_same_properties(&a->postgres, &b->postgres) &&
           same_setting(&a->table, &b->table) && same_names(&a->tables, &b->tables) &&
           same_setting(&a->pending, &b->pending) && same_setting(&a->sent, &b->sent);
}

bool config_same_inbox(const struct inbox_config *a, const struct inbox_config *b)
{
    return same_options(&inbox_options, a, b) && config_same_registry(a->registry, b->registry);
}

bool config_same_brokers(const struct kafka_config *a, const struct kafka_config *b)
{
    return same_names(&a->brokers, &b->brokers);
}

bool config_same_kafka(const struct kafka_config *a, const struct kafka_config *b)
{
    return same_options(&kafka_options, a, b) && a->files_print == b->files_print;
}

static void add_database(struct database_configs *databases, struct database_config added)
{
    array_foreach(known, databases->items, databases->count)
        if (config_same_properties(&known->postgres, &added.postgres)) {
            known->kafka = added.needs_schema && !known->needs_schema ? added.kafka : known->kafka;
            known->needs_schema |= added.needs_schema;
            known->pooled = known->pooled == POOLING_DETECT ? added.pooled : known->pooled;
            return;
        }
    databases->items[databases->count++] = added;
}

struct database_configs config_databases(struct arena *arena, const struct config *config)
{
    struct database_configs databases = {
        .items = arena_array(arena, struct database_config, config->outbox_count + config->inbox_count),
    };
    array_foreach(outbox, config->outboxes, config->outbox_count)
        add_database(&databases, (struct database_config){ outbox->postgres, outbox->pooled,
                                                           strcmp(outbox->table.text, SCHEMA_OUTBOX) == 0,
                                                           &outbox->kafka });
    array_foreach(inbox, config->inboxes, config->inbox_count)
        add_database(&databases,
                     (struct database_config){ inbox->postgres, inbox->pooled, true, &inbox->kafka });
    return databases;
}

bool config_same_database(const struct database_config *a, const struct database_config *b)
{
    return config_same_properties(&a->postgres, &b->postgres) && a->pooled == b->pooled &&
           a->needs_schema == b->needs_schema;
}
