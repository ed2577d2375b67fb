/* What a row of the option table says, and what its parser is given. */
#pragma once

#include "config/config.h"
#include "config/node.h"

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
