/*
 * A row that `pending` leaves out need not have been sent: it may be dead, cancelled, not due yet, or another
 * outbox's. What `sent` and `dead` would have written tells these apart.
 */
#include "poll/standing.h"

#include <ctype.h>
#include <strings.h>

#include "poll/order.h"
#include "source/tokens.h"

/* A run of tokens. */
struct phrase {
    const struct token *first;
    const struct token *end;
};

static const char *text_of(struct arena *arena, struct phrase phrase)
{
    const struct slice last = phrase.end[-1].text;
    return arena_format(arena, "%.*s", (int)(last.data + last.size - phrase.first->text.data),
                        phrase.first->text.data);
}

/* Up to the first of those separators that is not inside anything, or to the end. */
static struct phrase phrase_from(const struct token *first, const char *separators)
{
    int depth = 0;
    bool is_in_between = false;
    const struct token *token = first;
    for (; token->text.size > 0; token++) {
        depth += token_is(token, "( [ case") - token_is(token, ") ] end");
        if (depth == 0 && token_is(token, separators) && !is_in_between)
            break;
        if (depth == 0 && token_is(token, "between and"))
            is_in_between = token_is(token, "between");
    }
    return (struct phrase){ first, token };
}

#define phrases_foreach(each, tokens, separators)                                     \
    for (struct phrase each = phrase_from(tokens, separators); each.first < each.end; \
         each = phrase_from(each.end + 1, separators))

static bool share_a_name(struct phrase a, struct phrase b)
{
    for (const struct token *ours = a.first; ours < a.end; ours++)
        for (const struct token *theirs = b.first; ours->name && theirs < b.end; theirs++)
            if (theirs->name && strcmp(ours->name, theirs->name) == 0)
                return true;
    return false;
}

static const struct token *assignments_of(struct arena *arena, struct setting action)
{
    return tokens_of(arena, strcmp(action.text, "delete") == 0 ? "" : action.text);
}

static bool sets_part_of(const struct token *assignments, struct phrase condition)
{
    phrases_foreach(assignment, assignments, ",")
        if (share_a_name(phrase_from(assignment.first, "="), condition))
            return true;
    return false;
}

static bool is_literal(struct phrase value)
{
    char start = *value.first->text.data;
    return (start == '\'' || isdigit((unsigned char)start) || token_is(value.first, "true false null")) &&
           (value.first + 1 == value.end || token_is(value.first + 1, ":"));
}

/* The condition that a row has what they set, as far as that takes it out of `pending`. */
static const char *marks_sql(struct arena *arena, const struct token *assignments, struct phrase pending)
{
    const char *sql = assignments->text.size > 0 ? "true" : "false";
    phrases_foreach(assignment, assignments, ",") {
        struct phrase column = phrase_from(assignment.first, "=");
        struct phrase value = { column.end + 1, assignment.end };
        if (column.first + 1 != column.end || value.first >= value.end || !share_a_name(column, pending))
            continue;
        sql = is_literal(value) ? arena_format(arena, "%s AND %s IS NOT DISTINCT FROM (%s)", sql,
                                               text_of(arena, column), text_of(arena, value))
                                : arena_format(arena, "%s AND %s IS NOT NULL", sql, text_of(arena, column));
    }
    return sql;
}

static bool shares_its_table(struct arena *arena, const struct outbox_config *config)
{
    const char *table = bare_table_name(arena, config->table.text);
    array_foreach(other, config->all->items, config->all->count)
        if (strcmp(other->name, config->name) != 0 &&
            config_same_properties(&other->postgres, &config->postgres) &&
            strcasecmp(bare_table_name(arena, other->table.text), table) == 0)
            return true;
    return false;
}

static const char *standing_sql(struct arena *arena, const struct outbox_config *config)
{
    const struct token *sent = assignments_of(arena, config->sent);
    const struct token *dead = assignments_of(arena, config->dead);
    struct phrase pending = phrase_from(tokens_of(arena, config->pending.text), "");
    bool has_alternatives = phrase_from(pending.first, "or").end < pending.end;

    /* The parts of `pending` that settling changes, and the others. */
    const char *untouched = "true";
    const char *wanted = "true";
    phrases_foreach(part, pending.first, has_alternatives ? "" : "and") {
        const char **sql = sets_part_of(sent, part) || sets_part_of(dead, part) ? &untouched : &wanted;
        *sql = arena_format(arena, "%s AND (%s)", *sql, text_of(arena, part));
    }
    return arena_format(
        arena,
        "CASE WHEN (%1$s) THEN %2$d WHEN %3$s THEN %4$d WHEN (%5$s) IS NOT TRUE THEN %6$d "
        "WHEN %7$s AND %8$s THEN %9$d WHEN %7$s THEN %10$d WHEN %8$s THEN %11$d ELSE %6$d END",
        text_of(arena, pending), STANDING_PENDING, untouched, STANDING_NOT_DUE,
        shares_its_table(arena, config) ? wanted : "true", STANDING_UNSELECTED,
        marks_sql(arena, sent, pending), marks_sql(arena, dead, pending), STANDING_SETTLED, STANDING_SENT,
        STANDING_DEAD);
}

bool poll_prepare_lookup(struct lookup *lookup, struct error *err)
{
    const struct outbox_config *config = lookup->mapping->config;
    struct poller poller = { .arena = lookup->arena, .config = config, .mapping = lookup->mapping };
    if (!order_choose(&poller, err))
        return false;
    lookup->order_sql = poller.order_sql;
    lookup->standing_sql = standing_sql(lookup->arena, config);
    return true;
}
