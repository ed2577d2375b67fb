/* The checked configuration. It never changes once loaded, so any thread may read it. */
#pragma once

#include "base/arena.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/tls.h"

#define CONFIG_DEFAULT_PATH "/etc/outboxd/outboxd.yaml"

/* The table of outboxd.emit(), whose keys all have defaults. */
#define SCHEMA_OUTBOX "outboxd.outbox"

/* What `init` leaves where it cannot know. Loading refuses it. */
#define BLANK "<FILL IN>"

/* Text whose meaning only the database can judge, with its place in the file for the error if it is wrong. */
struct setting {
    const char *text;  /* NULL when the key is absent */
    const char *where; /* "FILE:LINE:COLUMN: key"; for a default, the outbox's own position */
};

/* A column's exact name, or else an SQL expression over the row, or a constant. */
struct value {
    struct setting setting;
    bool constant;
};

struct names {
    const char **items;
    size_t count;
    const char *where;
};

static inline bool names_include(struct names names, const char *name)
{
    array_foreach(each, names.items, names.count)
        if (slice_equal(slice_of(*each), slice_of(name)))
            return true;
    return false;
}

struct property {
    const char *name;
    const char *value;
};

struct properties {
    struct property *items;
    size_t count;
};

/* The last of that name, or NULL. */
static inline const char *property_value(struct properties properties, const char *name)
{
    const char *value = NULL;
    array_foreach(each, properties.items, properties.count)
        value = strcmp(each->name, name) == 0 ? each->value : value;
    return value;
}

struct header_value {
    const char *name;
    struct value value;
};

struct header_values {
    struct header_value *items;
    size_t count;
};

struct retry_config {
    unsigned attempts;
    usec_t initial;
    usec_t max;
};

struct dead_letter_config {
    const char *topic;
    unsigned max_per_minute;
};

enum ordering {
    ORDERING_KEY,
    ORDERING_NONE,
};

enum pooling {
    POOLING_DETECT,
    POOLING_ON,
    POOLING_OFF,
};

enum delivery {
    DELIVERY_AT_LEAST_ONCE,
    DELIVERY_EXACTLY_ONCE,
};

enum coding {
    CODING_NONE,
    CODING_REGISTRY,
};

/* All but the URL are NULL when absent. */
struct registry_config {
    struct setting url;
    const char *username;
    const char *password;
    const char *token;
    struct tls_config tls;
};

struct wal_config {
    const char *slot;
    const char *publication;
    struct setting backfill;
    const char *messages; /* NULL when off */
    bool create_slot;     /* from `run --create-slot` */
};

struct cursor_config {
    struct setting start;
    const char *topic;
    struct setting sequence;
};

/* On when `type` is set. */
struct cloudevents_config {
    struct value type;
    struct value source;
    struct value content_type;
};

/* On when `column` is set. */
struct cleanup_config {
    struct setting column;
    usec_t after;
};

/* In the values of an outbox with `tables`. */
#define SCHEMA_WORD "$schema"
#define TABLE_WORD "$table"

struct tenant {
    const char *schema; /* these two as the catalog has them */
    const char *table;
    const char *label; /* both, as SQL spells them */
};

/* On when it has a URL or a file. */
struct oauth_config {
    struct setting token_url;
    const char *client_id;
    const char *client_secret;
    const char *scope;
    const char *ca_file;
    const char *token_file;
    const char *extensions; /* name=value,name=value */
};

struct aws_config {
    unsigned iam;           /* 0 or 1 */
    const char *region;     /* NULL when absent */
    unsigned instance_role; /* 0 or 1 */
};

struct kafka_config {
    struct names brokers;
    struct properties properties;
    struct oauth_config oauth;
    struct aws_config aws;
    uint64_t files_print; /* of the certificates and keys that the properties name */
};

static inline bool kafka_uses_tokens(const struct kafka_config *kafka)
{
    return kafka->oauth.token_url.text || kafka->oauth.token_file || kafka->aws.iam;
}

/* Among libpq's keywords, those that start so are ours. */
#define AWS_KEYWORD_PREFIX "aws_"
struct aws_config postgres_aws(struct properties keywords);

struct outbox_configs {
    const struct outbox_config *items;
    size_t count;
};

struct outbox_config {
    const struct outbox_configs *all; /* those of the file, whatever --outbox says */
    unsigned neighbours_version;      /* rises when a reload changes those of them that poll its table */
    const char *name;
    struct properties postgres; /* libpq's keywords: this outbox's own, or else the top level's */
    struct kafka_config kafka;  /* likewise */
    unsigned paused;            /* 0 or 1 */
    struct setting table;       /* with `tables`, the first of those */
    struct names tables;        /* patterns: see tenants.h */
    struct tenant tenant;       /* in the copy for one that they match; otherwise all NULL */
    const char *only_tenant;    /* from --outbox, or NULL */
    struct pg *lent_connection; /* in a copy that must use this one, and open none; or NULL */
    unsigned source;            /* see source_kind_of() */
    const char *position_name;  /* where the source keeps its position, which is never shared; or NULL */
    bool only_reads;            /* so its role may be a read-only one */
    struct names id;
    struct names order_by;
    struct setting pending;
    struct setting sent;      /* exactly "delete", or a SET list */
    struct setting dead;      /* the same; `sent` when absent */
    unsigned insert_only;     /* 0 or 1 */
    struct setting time_zone; /* of the times that have none; only letters, digits and /_+- */

    struct setting topic;
    struct value topic_from;
    const char *topic_prefix; /* "" when absent */
    struct value key;
    struct value payload;
    struct value event_id;
    struct header_values headers;
    struct value headers_from;
    struct value timestamp;
    struct value partition;
    struct cloudevents_config cloudevents;

    enum coding encode;
    const struct registry_config *registry; /* NULL unless it encodes */
    struct value subject;
    struct value schema_version;
    struct value message;

    usec_t poll_interval;
    const char *listen; /* NULL when off */
    unsigned batch_size;
    unsigned largest_batch; /* to which it grows under a backlog: itself, if it was given */
    size_t batch_bytes;
    size_t max_event_bytes;
    usec_t claim_timeout;
    enum ordering ordering;
    unsigned lanes;
    enum pooling pooled;
    enum delivery delivery;
    const char *marker_topic;
    struct retry_config retry;
    struct dead_letter_config dead_letter;
    struct cleanup_config cleanup;
    struct wal_config wal;
    struct cursor_config cursor;
};

static inline bool outbox_cleans_up(const struct outbox_config *outbox)
{
    return outbox->cleanup.column.text && !outbox->paused;
}

/* A copy for a command's --to, which may be NULL. */
struct outbox_config outbox_sending_to(const struct outbox_config *outbox, const char *topic);

struct inbox_config {
    const char *name;
    struct properties postgres; /* libpq's keywords: this inbox's own, or else the top level's */
    struct kafka_config kafka;  /* likewise */
    unsigned paused;            /* 0 or 1 */
    struct names topics;
    struct setting handler;
    struct setting url; /* exactly one of these two is set */
    unsigned saga;      /* 0 or 1 */
    unsigned concurrency;
    usec_t timeout;
    struct properties headers;
    struct tls_config tls;
    const char *group;
    bool has_default_group;
    const char *id_header; /* NULL when absent */
    enum coding decode;
    const struct registry_config *registry; /* NULL unless it decodes */
    usec_t window;
    unsigned batch_size;
    size_t batch_bytes;
    usec_t claim_timeout;
    enum pooling pooled;
    struct retry_config retry;
    struct dead_letter_config dead_letter;
};

enum log_level {
    LEVEL_ERROR,
    LEVEL_WARN,
    LEVEL_INFO,
    LEVEL_DEBUG,
};

enum log_format {
    FORMAT_TEXT,
    FORMAT_JSON,
};

struct log_config {
    enum log_level level;
    enum log_format format;
};

struct config {
    struct arena *arena; /* owns everything here */
    struct config_files *files;
    struct properties postgres; /* these two are only for the outboxes and inboxes to inherit */
    struct kafka_config kafka;
    struct registry_config registry;
    unsigned max_connections; /* 0 when absent */
    struct log_config log;
    struct setting http_listen;
    struct setting otlp_endpoint;
    struct outbox_config *outboxes;
    size_t outbox_count;
    struct inbox_config *inboxes;
    size_t inbox_count;
};

/* Errors are FAULT_CONFIG, start with "FILE:LINE:COLUMN:", and never quote a secret. */
struct config *config_load(const char *path, struct error *err);
struct config *config_parse(const char *path, struct slice yaml, struct error *err);

/* A hash of its secrets' files, as they were loaded and as they are now. */
uint64_t config_secrets_print(const struct config *config);
uint64_t config_secrets_print_now(const struct config *config);

/* Loads the same text again, with today's secrets. Any other file keeps what it had. */
struct config *config_renew_secrets(const struct config *config, struct error *err);

/* Leaves only the outbox, inbox or tenant with that name. NULL leaves all. */
bool config_narrow(struct config *config, const char *name, struct error *err);

void config_free(struct config *config);
DEFINE_SCOPED_STRUCT(config)

struct database_config {
    struct properties postgres;
    enum pooling pooled;
    bool needs_schema;                /* it has an inbox, or outboxd.outbox */
    const struct kafka_config *kafka; /* that of outboxd.outbox, or else of any that uses it */
};

struct database_configs {
    struct database_config *items;
    size_t count;
};

/* Each set of connection keywords that an outbox or an inbox uses, once. */
struct database_configs config_databases(struct arena *arena, const struct config *config);

/* Whether two loadings of a config mean the same. Where in the file a key stands does not count. */
bool config_same_database(const struct database_config *a, const struct database_config *b);
bool config_same_outbox(const struct outbox_config *a, const struct outbox_config *b);
/* As far as the other outboxes of its table are concerned. */
bool config_same_rows(const struct outbox_config *a, const struct outbox_config *b);
bool config_same_inbox(const struct inbox_config *a, const struct inbox_config *b);
bool config_same_properties(const struct properties *a, const struct properties *b);
bool config_same_registry(const struct registry_config *a, const struct registry_config *b);
bool config_same_brokers(const struct kafka_config *a, const struct kafka_config *b);
bool config_same_kafka(const struct kafka_config *a, const struct kafka_config *b);

/* A duration as the config would have it, for the command line. */
bool duration_from_text(const char *text, usec_t *result);

/* Without its schema and SQL's quotes. */
const char *bare_table_name(struct arena *arena, const char *table);
