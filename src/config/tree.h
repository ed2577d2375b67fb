/* A YAML document as a tree that remembers positions. Aliases share nodes, and an arena owns them all. */
#pragma once

#include "base/arena.h"
#include "config/substitute.h"

/* Lines and columns count from 1. */
struct position {
    const char *path;
    size_t line;
    size_t column;
};

/* Sets a FAULT_CONFIG error that starts "FILE:LINE:COLUMN: ", and returns false. */
bool refuse_at(struct error *err, struct position position, const char *format, ...) PRINTF(3);

enum node_kind {
    NODE_NULL,
    NODE_SCALAR,
    NODE_LIST,
    NODE_MAP,
};

struct node_entry {
    const struct node *key; /* a scalar; NULL in a list */
    const struct node *value;
    struct node_entry *next;
};

struct node {
    enum node_kind kind;
    struct position position;

    const char *text;
    bool substituted;    /* part of the text came from ${...}, so no error may quote it */
    bool cut_by_comment; /* it is followed by a comment that may be meant as SQL */

    struct node_entry *entries;
    size_t count;
};

/* Null, blank, or without entries. */
bool node_is_empty(const struct node *node);

/* "a list", for an error. */
const char *node_kind_name(const struct node *node);

/* A key for an error, cut where it stops looking like one: a slip can make a key of "password:secret". */
const char *node_key_shown(struct arena *arena, const struct node *key);

/* A copy without the white space at either end. */
const char *trimmed(struct arena *arena, struct slice text);

/* Within limits on size, depth and aliases. In the result, values are substituted, `<<` is merged, and no map
 * repeats a key. */
const struct node *tree_parse(struct arena *arena, struct config_files *files, struct error *err);
