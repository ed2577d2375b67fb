/* The config's SQL as a list of tokens, for the few questions about it that PostgreSQL cannot be asked. */
#pragma once

#include "base/arena.h"

struct token {
    struct slice text; /* empty in the one that ends the list */
    const char *name;  /* what a word or a quoted name stands for; otherwise NULL */
};

/* Without spaces and comments. The list may be read a few tokens past either end. */
const struct token *tokens_of(struct arena *arena, const char *sql);

/* Whether it is one of these words or signs, which are in lower case with a space between. */
bool token_is(const struct token *token, const char *choices);
