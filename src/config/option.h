/* The option tables, their parsers, and how a YAML map fills a struct by them. */
#pragma once

#include "config/config.h"
#include "config/tree.h"

struct binding;
struct field;

/* Also called for an absent key, so that it can record where the key would have been. */
typedef bool option_parser(const struct field *field, void *target);

struct config_option {
    const char *name; /* a dot means nesting */
    option_parser *parse;
    size_t offset;

    bool required;
    const char *fallback; /* parsed like the user's text */
    const char *implied;  /* instead of a fallback: what absence means, in words */

    const char *min; /* spelt as the user would */
    const char *max;
    const char *const *choices; /* in the order of their enum, ending in NULL */
    bool takes_error;           /* SQL that may use $error */

    const char *help;
};

bool option_is_in(const struct config_option *option, const char *section);

struct option_table {
    const char *place; /* "at the top level" */
    const struct config_option *options;
    size_t count;
    /* Fills in the defaults that depend on other keys, and checks the keys against each other. */
    bool (*finish)(const struct binding *binding, void *target);
};

/* One option's value in one place. */
struct field {
    struct arena *arena;
    const struct config_option *option;
    const char *name;
    const struct node *node; /* NODE_NULL when absent */
    struct error *err;
    const char *place; /* that of its table */
};

/* The same option, for an entry of its list or map. */
struct field field_entry(const struct field *field, const struct node_entry *entry);

/* "FILE:LINE:COLUMN: name" */
const char *field_where(const struct field *field);

/* Sets an error that starts with field_where, and returns false. */
bool field_refuse(const struct field *field, const char *format, ...) PRINTF(2);

/* Passes a node of that kind, or none. */
bool field_expect(const struct field *field, enum node_kind kind);

/* A single value, trimmed; NULL when absent or blank. */
bool field_text(const struct field *field, const char **text);

/* The value in quotes for an error, unless it was substituted. */
const char *field_shown(const struct field *field);

/* For an unknown key without a value, among secrets. It is not quoted: {password: a,b} makes a key of "b". */
bool field_refuse_stray_key(const struct field *field, const struct node_entry *entry);

struct binding {
    struct arena *arena;
    const struct option_table *table;
    const struct node *map;
    const struct node_entry **given; /* for each option, the entry that sets it, or NULL */
    struct error *err;
};

bool bind_map(struct arena *arena, const struct option_table *table, const struct node *map, void *target,
              struct error *err);

/* For an option with a table of its own, whose names all start with that option's. */
bool bind_section(const struct field *field, const struct option_table *table, void *target);

/* For a table's `finish`. An option that was not given is placed at the map itself. */
bool binding_has(const struct binding *binding, const char *name);
bool binding_require(const struct binding *binding, const char *name);
bool binding_refuse(const struct binding *binding, const char *name, const char *format, ...) PRINTF(3);

/* A new key is one row in options.c, and its line in docs/configuration.md. */
extern const struct option_table top_level_options; /* fills a struct config */
extern const struct option_table kafka_options;     /* fills a struct kafka_config */
extern const struct option_table outbox_options;    /* fills a struct outbox_config */
extern const struct option_table inbox_options;     /* fills a struct inbox_config */

/* All of the above, ending in NULL. */
extern const struct option_table *const option_tables[];

/* The parsers, each with the type that it fills. */
option_parser parse_count;            /* unsigned */
option_parser parse_duration;         /* usec_t */
option_parser parse_size;             /* size_t */
option_parser parse_text;             /* const char *, "" when the fallback is */
option_parser parse_setting;          /* struct setting */
option_parser parse_choice;           /* an enum */
option_parser parse_names;            /* struct names */
option_parser parse_condition;        /* struct setting */
option_parser parse_settlement;       /* struct setting */
option_parser parse_value;            /* struct value */
option_parser parse_headers;          /* struct header_values */
option_parser parse_listen_address;   /* struct setting */
option_parser parse_http_url;         /* struct setting */
option_parser parse_http_headers;     /* struct properties */
option_parser parse_postgres;         /* struct properties, whose items are NULL when absent */
option_parser parse_kafka;            /* struct kafka_config, which has no brokers when absent */
option_parser parse_brokers;          /* struct names */
option_parser parse_kafka_properties; /* struct properties */
option_parser parse_outboxes;         /* the whole struct config */
option_parser parse_inboxes;          /* the same */

/* The `finish` of those two tables, and what they share. */
bool finish_outbox(const struct binding *binding, void *target);
bool finish_inbox(const struct binding *binding, void *target);
const char *default_topic(struct arena *arena, const char *prefix, const char *name);
bool check_topic_name(const struct binding *binding, const char *key, const char *name);
bool check_retry(const struct binding *binding, const struct retry_config *retry);

bool finish_kafka(const struct binding *binding, void *target);
bool inherit_kafka(const struct binding *binding, struct config *config);
bool is_aws_region(const char *text);

/* One of librdkafka's OIDC properties, which are taken whether or not it was built with them. */
bool is_oidc_property(const char *name);

/* Their parts for a schema registry. The last gives it to the outboxes and inboxes that want it. */
bool finish_encoding(const struct binding *binding, struct outbox_config *outbox);
bool finish_registry(const struct binding *binding, struct config *config);
