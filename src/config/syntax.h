/* What only the YAML text can tell: where YAML has eaten SQL, and what a syntax error probably means. */
#pragma once

#include <yaml.h>

#include "base/arena.h"
#include "config/tree.h"

#define BLOCK_SCALAR_HINT "write >- after the colon, and the SQL, indented, on the next line"

struct syntax {
    const char *path;
    struct slice bytes;
    /* The text with one byte for each character, as libyaml's marks count them. Beyond ASCII it has '?'. */
    const char *outline;
    size_t length;
};

struct syntax syntax_of(struct arena *arena, const char *path, struct slice bytes);
struct position syntax_position(const struct syntax *syntax, yaml_mark_t mark);

/* Whether the comment after this scalar looks like the rest of its SQL, as in `payload #>> '{a}'`. */
bool syntax_comment_cuts(const struct syntax *syntax, const yaml_event_t *scalar);

/* Refuses %TAG before libyaml sees it, which takes quadratic time over many of them. */
bool syntax_check_directives(const struct syntax *syntax, struct error *err);

/* These return false. */
bool syntax_refuse_cut(struct position position, struct error *err);
bool syntax_explain(const struct syntax *syntax, const yaml_parser_t *failed, struct error *err);
