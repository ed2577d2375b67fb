/* The options that hold SQL. Only PostgreSQL can judge it; this sees that it gets there whole. */
#include "config/sql.h"

#include <ctype.h>
#include <regex.h>
#include <strings.h>

#include "config/option.h"
#include "config/syntax.h"

static bool is_identifier_part(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '$' || !isascii(c);
}

/* The next `wanted` that is in no string or quoted name. `sql` must not start inside one. */
static const char *find_unquoted(const char *sql, const char *wanted)
{
    char quote = '\0';
    for (const char *c = sql; *c; c++) {
        if (quote) {
            if (*c == quote)
                quote = '\0';
        } else if (*c == '\'' || *c == '"') {
            quote = *c;
        } else if (text_starts_with(c, wanted)) {
            return c;
        }
    }
    return NULL;
}

const char *sql_find_word(const char *sql, const char *word)
{
    for (const char *at = find_unquoted(sql, word); at; at = find_unquoted(at + 1, word))
        if (!is_identifier_part(at[strlen(word)]) && (at == sql || !is_identifier_part(at[-1])))
            return at;
    return NULL;
}

static bool parse_sql(const struct field *field, struct setting *setting)
{
    if (field->node->cut_by_comment)
        return syntax_refuse_cut(field->node->position, field->err);
    if (!parse_setting(field, setting))
        return false;
    if (!setting->text)
        return true;
    if (find_unquoted(setting->text, "\u00a0")) {
        field_refuse(field, "this SQL has a no-break space, which PostgreSQL would take for part of a name");
        return error_hint(field->err, "type its spaces again; they may have been copied from a web page");
    }
    if (!field->option->takes_error && sql_find_error_word(setting->text)) {
        field_refuse(field, "$error has a value only in dead");
        return error_hint(field->err, "set the reason there: \"dead: failed_at = now(), error = $error\"");
    }
    return true;
}

static void lower_keyword(struct setting *setting, const char *keyword)
{
    if (setting->text && strcasecmp(setting->text, keyword) == 0)
        setting->text = keyword;
}

bool parse_condition(const struct field *field, void *target)
{
    if (!parse_sql(field, target))
        return false;
    lower_keyword(target, "true");
    lower_keyword(target, "false");
    return true;
}

bool parse_settlement(const struct field *field, void *target)
{
    if (!parse_sql(field, target))
        return false;
    lower_keyword(target, "delete");
    return true;
}

static bool parse_constant(const struct field *field, struct value *value)
{
    for (const struct node_entry *entry = field->node->entries; entry; entry = entry->next) {
        if (strcmp(entry->key->text, "text") != 0) {
            refuse_at(field->err, entry->key->position, "%s: unknown key \"%s\"", field->name,
                      node_key_shown(field->arena, entry->key));
            return error_hint(field->err,
                              "did you mean \"text\"? A constant is written {text: application/json}");
        }
    }
    struct field text = field_entry(field, field->node->entries);
    if (!field_expect(&text, NODE_SCALAR))
        return false;
    if (text.node->kind == NODE_NULL) {
        field_refuse(&text, "the constant is missing");
        return error_hint(field->err, "write {text: ''} for an empty one, or {text: 'null'} for that word");
    }
    *value = (struct value){ { text.node->text, field_where(field) }, .constant = true };
    return true;
}

bool parse_value(const struct field *field, void *target)
{
    struct value *value = target;
    if (field->node->kind == NODE_MAP && field->node->count > 0)
        return parse_constant(field, value);
    return parse_sql(field, &value->setting);
}

bool parse_headers(const struct field *field, void *target)
{
    struct header_values *headers = target;
    if (!field_expect(field, NODE_MAP))
        return false;
    headers->items = arena_array(field->arena, struct header_value, field->node->count);
    for (const struct node_entry *entry = field->node->entries; entry; entry = entry->next) {
        if (node_is_empty(entry->key))
            return refuse_at(field->err, entry->key->position, "%s: a header needs a name", field->name);
        if (node_is_empty(entry->value))
            continue;
        struct field inner = field_entry(field, entry);
        struct header_value *header = &headers->items[headers->count++];
        header->name = entry->key->text;
        if (!parse_value(&inner, &header->value))
            return false;
    }
    return true;
}

bool sql_may_change_by_itself(const char *condition)
{
    regex_t keywords;
    regex_t suspects;
    regcomp(&keywords, "\\b(and|or|not|in|any|coalesce)\\s*\\(", REG_EXTENDED | REG_ICASE);
    regcomp(
        &suspects,
        "[[:alnum:]_\"]\\s*\\(|\\b(select|table|current_\\w+|localtime\\w*|now|today|tomorrow|yesterday)\\b",
        REG_EXTENDED | REG_ICASE | REG_NOSUB);
    scoped(char) rest = must(strdup(condition));
    for (regmatch_t match; regexec(&keywords, rest, 1, &match, 0) == 0;)
        memset(rest + match.rm_so, '-', (size_t)(match.rm_eo - match.rm_so));
    bool suspect = regexec(&suspects, rest, 0, NULL, 0) == 0;
    regfree(&keywords);
    regfree(&suspects);
    return suspect;
}
