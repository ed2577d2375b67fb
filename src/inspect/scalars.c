#include "inspect/scalars.h"

#include <ctype.h>
#include <strings.h>
#include <unistr.h>

#include "base/text.h"

static bool is_plain(const char *text)
{
    for (const char *c = text; *c; c++)
        if (!isalnum((unsigned char)*c) && !strchr("_./:@=?&%,-\"", *c))
            return false;
    return (isalnum((unsigned char)*text) || *text == '_') && text[strlen(text) - 1] != ':' &&
           strcasecmp(text, "null") != 0;
}

/* To YAML, some characters beyond ASCII end a line, and others are not allowed. */
static void write_escaped(FILE *out, const char *text)
{
    for (const char *c = text; *c;) {
        ucs4_t character;
        int size = u8_mbtouc(&character, (const uint8_t *)c, strlen(c));
        if (character < ' ' || character > '~')
            fprintf(out, character > UINT16_MAX ? "\\U%08x" : "\\u%04x", character);
        else
            fputc(*c, out);
        c += size;
    }
}

const char *yaml_scalar(struct arena *arena, const char *text)
{
    if (is_plain(text))
        return text;
    struct writer writer;
    FILE *out = writer_open(&writer);
    for (const char *c = text; *c; c++)
        fprintf(out, "%s%c", *c == '"' || *c == '\\' ? "\\" : strncmp(c, "${", 2) == 0 ? "$" : "", *c);
    scoped(char) quoted = writer_close(&writer);

    write_escaped(writer_open(&writer), quoted);
    scoped(char) escaped = writer_close(&writer);
    return arena_format(arena, "\"%s\"", escaped);
}

void yaml_comment(FILE *out, const char *format, ...)
{
    scoped(char) text = text_of_arguments(format);
    fputs("# ", out);
    write_escaped(out, text);
    fputc('\n', out);
}
