/* JSON as a tree that keeps each number's own text, which jansson's does not. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

enum {
    MAX_JSON_DEPTH = 100,
};

enum json_kind {
    KIND_NULL,
    KIND_FALSE,
    KIND_TRUE,
    KIND_NUMBER,
    KIND_STRING,
    KIND_ARRAY,
    KIND_OBJECT,
};

struct json_node {
    enum json_kind kind;
    struct slice name; /* in its object */
    struct slice text; /* of a number or a string; both are followed by a NUL */
    size_t count;      /* of its children */
    struct json_node *first;
    struct json_node *next;
};

#define children_foreach(child, node) \
    for (const struct json_node *child = (node)->first; child; child = child->next)

/* The error is FAULT_ROW, and quotes nothing. */
const struct json_node *json_tree_parse(struct arena *arena, struct slice text, struct error *err);

/* NULL if it has none, or is no object. */
const struct json_node *json_member(const struct json_node *object, const char *name);

/* NULL unless that member is a string. */
const char *json_member_text(const struct json_node *object, const char *name);
