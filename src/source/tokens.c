#include "source/tokens.h"

#include <ctype.h>
#include <strings.h>

enum {
    MARGIN = 3,
};

static bool is_word_part(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '$' || !isascii(c);
}

static const char *after(const char *sql, const char *closing)
{
    const char *found = strstr(sql, closing);
    return found ? found + strlen(closing) : sql + strlen(sql);
}

static const char *after_quotes(const char *sql, bool has_escapes)
{
    char quote = *sql;
    for (sql++; *sql; sql++)
        if ((*sql == quote && sql[1] == quote) || (has_escapes && *sql == '\\' && sql[1]))
            sql++;
        else if (*sql == quote)
            return sql + 1;
    return sql;
}

static const char *token_end(const char *sql)
{
    if (*sql == '\'' || *sql == '"')
        return after_quotes(sql, false);
    if (strncasecmp(sql, "e'", 2) == 0)
        return after_quotes(sql + 1, true);
    if (strncmp(sql, "$$", 2) == 0)
        return after(sql + 2, "$$");
    if (!is_word_part(*sql))
        return sql + 1;
    while (is_word_part(*sql))
        sql++;
    return sql;
}

static const char *name_of(struct arena *arena, struct slice text)
{
    bool quoted = *text.data == '"';
    if (!quoted && !is_word_part(text.data[text.size - 1]))
        return NULL;
    char *name = arena_alloc(arena, text.size + 1);
    char *end = name;
    for (size_t i = quoted; i < text.size - quoted; i += text.data[i] == '"' ? 2 : 1)
        *end++ = (char)(quoted ? text.data[i] : tolower((unsigned char)text.data[i]));
    return name;
}

const struct token *tokens_of(struct arena *arena, const char *sql)
{
    struct token *tokens = arena_array(arena, struct token, MARGIN + strlen(sql) + MARGIN) + MARGIN;
    for (struct token *next = tokens; *sql;) {
        if (isspace((unsigned char)*sql) || *sql == ';') {
            sql++;
        } else if (strncmp(sql, "--", 2) == 0 || strncmp(sql, "/*", 2) == 0) {
            sql = after(sql + 2, *sql == '-' ? "\n" : "*/");
        } else {
            struct slice text = { sql, (size_t)(token_end(sql) - sql) };
            *next++ = (struct token){ text, name_of(arena, text) };
            sql += text.size;
        }
    }
    return tokens;
}

bool token_is(const struct token *token, const char *choices)
{
    for (size_t size; *choices; choices += size + (choices[size] == ' ')) {
        size = strcspn(choices, " ");
        if (size == token->text.size && strncasecmp(choices, token->text.data, size) == 0)
            return true;
    }
    return false;
}
