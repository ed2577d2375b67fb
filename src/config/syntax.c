#include "config/syntax.h"

#include <strings.h>
#include <sys/param.h>

static char outline_of(unsigned unit)
{
    return (char)(unit > 0 && unit < 0x80 ? unit : '?');
}

static size_t outline_utf8(struct slice bytes, char *outline)
{
    const unsigned char *data = (const unsigned char *)bytes.data;
    size_t length = 0;
    for (size_t i = slice_starts_with(bytes, "\xef\xbb\xbf") ? 3 : 0; i < bytes.size; i++)
        if ((data[i] & 0xc0) != 0x80)
            outline[length++] = outline_of(data[i]);
    return length;
}

static size_t outline_utf16(struct slice bytes, char *outline)
{
    const unsigned char *data = (const unsigned char *)bytes.data;
    size_t high = data[0] == 0xff ? 1 : 0;
    size_t length = 0;
    for (size_t i = 2; i + 1 < bytes.size; i += 2) {
        unsigned unit = data[i + high] * 256U + data[i + 1 - high];
        if ((unit & 0xfc00) != 0xdc00)
            outline[length++] = outline_of(unit);
    }
    return length;
}

static size_t write_outline(struct slice bytes, char *outline)
{
    bool utf16 = slice_starts_with(bytes, "\xff\xfe") || slice_starts_with(bytes, "\xfe\xff");
    return utf16 ? outline_utf16(bytes, outline) : outline_utf8(bytes, outline);
}

struct syntax syntax_of(struct arena *arena, const char *path, struct slice bytes)
{
    char *outline = arena_alloc(arena, bytes.size + 1);
    size_t length = write_outline(bytes, outline);
    return (struct syntax){ path, bytes, outline, length };
}

struct position syntax_position(const struct syntax *syntax, yaml_mark_t mark)
{
    return (struct position){ syntax->path, mark.line + 1, mark.column + 1 };
}

static struct position position_of_index(const struct syntax *syntax, size_t index)
{
    struct position position = { syntax->path, 1, 1 };
    for (size_t i = 0; i < index; i++) {
        bool newline = syntax->outline[i] == '\n';
        position.line += newline;
        position.column = newline ? 1 : position.column + 1;
    }
    return position;
}

static const char *text_at(const struct syntax *syntax, yaml_mark_t mark)
{
    return syntax->outline + MIN(mark.index, syntax->length);
}

/* The length of the JSON operator #>>, #> or #- at `text`, or 0. "#--" and "#->" are decoration. */
static size_t operator_length(const char *text)
{
    if (text[0] == '#' && text[1] == '>')
        return text[2] == '>' ? 3 : 2;
    return text[0] == '#' && text[1] == '-' && text[2] != '-' && text[2] != '>' ? 2 : 0;
}

static bool starts_json_path(const char *text)
{
    text += strspn(text, " \t");
    return strncmp(text, "'{", 2) == 0 || strncasecmp(text, "array[", 6) == 0;
}

static bool ends_inside_sql_string(const yaml_event_t *scalar)
{
    bool inside = false;
    for (size_t i = 0; i < scalar->data.scalar.length; i++)
        inside ^= scalar->data.scalar.value[i] == '\'';
    return inside && scalar->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
}

bool syntax_comment_cuts(const struct syntax *syntax, const yaml_event_t *scalar)
{
    yaml_scalar_style_t style = scalar->data.scalar.style;
    if (style == YAML_LITERAL_SCALAR_STYLE || style == YAML_FOLDED_SCALAR_STYLE ||
        !scalar->data.scalar.length)
        return false;
    const char *after = text_at(syntax, scalar->end_mark);
    after += strspn(after, " \t");
    if (*after == '#')
        return operator_length(after) > 0 || ends_inside_sql_string(scalar);

    /* On a line of its own it takes more to convince: "#- table: old" is a list item commented out. */
    after += strspn(after, " \t\r\n");
    return operator_length(after) > 0 && starts_json_path(after + operator_length(after));
}

bool syntax_check_directives(const struct syntax *syntax, struct error *err)
{
    for (size_t i = 0; i < syntax->length; i++) {
        /* '?' may stand for one of Unicode's line breaks. */
        if (strncmp(syntax->outline + i, "%TAG", 4) == 0 &&
            (i == 0 || strchr("\r\n?", syntax->outline[i - 1])))
            return refuse_at(err, position_of_index(syntax, i), "%%TAG directives are not supported");
    }
    return true;
}

bool syntax_refuse_cut(struct position position, struct error *err)
{
    refuse_at(err, position,
              "YAML takes the \"#\" in this SQL for a comment, and drops the rest of the line");
    return error_hint(err, BLOCK_SCALAR_HINT "; a real comment needs a space after its \"#\"");
}

static char *line_at(const struct syntax *syntax, yaml_mark_t mark)
{
    const char *start = text_at(syntax, mark);
    while (start > syntax->outline && start[-1] != '\n')
        start--;
    return must(strndup(start, strcspn(start, "\r\n")));
}

static bool starts_with_quote(const char *text)
{
    text += strspn(text, " \t");
    return *text == '"' || *text == '\'';
}

static bool has_quoted_value(const char *line)
{
    for (const char *c = line; *c; c++)
        if (*c == ':' && starts_with_quote(c + 1))
            return true;
    return starts_with_quote(line);
}

static const char *likely_fix(const struct syntax *syntax, const yaml_parser_t *failed)
{
    scoped(char) line = line_at(syntax, failed->problem_mark);
    if (line[strspn(line, " ")] == '\t')
        return "indent with spaces, not tabs";
    if (has_quoted_value(line) ||
        (failed->context && starts_with_quote(text_at(syntax, failed->context_mark))))
        return "if this is SQL that starts with a quote, " BLOCK_SCALAR_HINT;
    if (memmem(syntax->outline, MIN(failed->problem_mark.index, syntax->length), ":?", 2))
        return "look here or above for a colon with a no-break space after it; it needs an ordinary one";
    if (strstr(line, "${"))
        return "check the indentation; inside [...] or {...}, put quotes around a value with ${...}";
    return "check the indentation; for SQL that holds \": \" or starts with a symbol, " BLOCK_SCALAR_HINT;
}

/* libyaml gives these a byte offset instead of a mark. */
static bool explain_encoding(const struct syntax *syntax, const yaml_parser_t *failed, struct error *err)
{
    struct slice before = { syntax->bytes.data, MIN(failed->problem_offset, syntax->bytes.size) };
    scoped(char) outline = allocate(char, before.size);
    refuse_at(err, position_of_index(syntax, write_outline(before, outline)), "%s", failed->problem);
    return error_hint(err, "save the file as UTF-8 text, without NUL or other control characters");
}

bool syntax_explain(const struct syntax *syntax, const yaml_parser_t *failed, struct error *err)
{
    must((void *)failed->problem); /* absent only when libyaml ran out of memory */
    if (failed->error == YAML_READER_ERROR)
        return explain_encoding(syntax, failed, err);
    struct position position = syntax_position(syntax, failed->problem_mark);
    if (failed->context)
        refuse_at(err, position, "%s %s that starts on line %zu", failed->problem, failed->context,
                  failed->context_mark.line + 1);
    else
        refuse_at(err, position, "%s", failed->problem);
    return error_hint(err, "%s", likely_fix(syntax, failed));
}
