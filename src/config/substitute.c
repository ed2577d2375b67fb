#include "config/substitute.h"

#include <ctype.h>
#include <errno.h>

#include "base/text.h"

enum {
    MAX_NESTING = 4,
};

struct expansion {
    struct substitution *substitution;
    FILE *out;
    unsigned nesting;
    struct error *err;
};

static char *expand(struct substitution *substitution, struct slice text, unsigned nesting,
                    struct error *err);

static bool skip_prefix(struct slice *text, const char *prefix)
{
    if (!slice_starts_with(*text, prefix))
        return false;
    *text = (struct slice){ text->data + strlen(prefix), text->size - strlen(prefix) };
    return true;
}

/* Takes what comes before the matching "}" off the front of `text`. */
static bool take_reference(struct slice *text, struct slice *reference)
{
    size_t open = 1;
    for (size_t i = 0; i < text->size; i++) {
        if (text->data[i] == '{')
            open++;
        if (text->data[i] == '}' && --open == 0) {
            *reference = (struct slice){ text->data, i };
            *text = (struct slice){ text->data + i + 1, text->size - i - 1 };
            return true;
        }
    }
    return false;
}

/* Does not quote it: it may be part of a password. */
static bool refuse_malformed(struct error *err)
{
    error_set(err, FAULT_CONFIG, "\"${\" does not start a valid reference");
    return error_hint(err, "write ${VAR}, ${VAR:-default} or ${file:PATH}; $${ gives a literal ${");
}

static bool emit(const struct expansion *expansion, struct slice text)
{
    if (text.size > expansion->substitution->bytes_left)
        return error_set(expansion->err, FAULT_CONFIG, "the ${...} references expand to too much text");
    expansion->substitution->bytes_left -= text.size;
    fwrite(text.data, 1, text.size, expansion->out);
    return true;
}

static struct slice without_last_newline(struct slice text)
{
    if (text.size > 0 && text.data[text.size - 1] == '\n')
        text.size -= text.size > 1 && text.data[text.size - 2] == '\r' ? 2 : 1;
    return text;
}

static bool refuse_file(struct error *err, struct slice written_path, const char *reason)
{
    scoped(char) path = text_printable(written_path);
    return error_set(err, FAULT_CONFIG, "cannot use ${file:%.300s}: %s", path, reason);
}

static bool emit_file(const struct expansion *expansion, struct slice written_path)
{
    struct error *err = expansion->err;
    scoped(char) path = expand(expansion->substitution, written_path, expansion->nesting + 1, err);
    if (!path)
        return false;
    struct substitution *substitution = expansion->substitution;
    struct slice content = files_read(substitution->files, path, substitution->is_secret);
    if (!content.data)
        return refuse_file(err, written_path, strerror(errno));
    if (content.size > CONFIG_MAX_BYTES)
        return refuse_file(err, written_path, "it is larger than 1 MiB");
    if (memchr(content.data, '\0', content.size))
        return refuse_file(err, written_path, "it holds a NUL character");
    return emit(expansion, without_last_newline(content));
}

static bool emit_variable(const struct expansion *expansion, struct slice reference)
{
    size_t length = 0;
    while (length < reference.size &&
           (isalnum((unsigned char)reference.data[length]) || reference.data[length] == '_'))
        length++;
    struct slice rest = { reference.data + length, reference.size - length };
    bool has_default = skip_prefix(&rest, ":-");
    if (length == 0 || (!has_default && rest.size > 0))
        return refuse_malformed(expansion->err);

    scoped(char) name = must(strndup(reference.data, length));
    const char *value = expansion->substitution->files->environment->variable(name);
    if (has_default && (!value || !*value)) {
        scoped(char) fallback = expand(expansion->substitution, rest, expansion->nesting + 1, expansion->err);
        return fallback && emit(expansion, slice_of(fallback));
    }
    if (!value) {
        error_set(expansion->err, FAULT_CONFIG, "the environment variable %s is not set", name);
        return error_hint(expansion->err, "set it, or give a default: ${%s:-default}", name);
    }
    return emit(expansion, slice_of(value));
}

static bool emit_reference(const struct expansion *expansion, struct slice *text)
{
    struct slice reference;
    if (!take_reference(text, &reference))
        return refuse_malformed(expansion->err);
    if (expansion->nesting == MAX_NESTING)
        return error_set(expansion->err, FAULT_CONFIG, "${...} is nested deeper than %d", MAX_NESTING);
    return skip_prefix(&reference, "file:") ? emit_file(expansion, reference)
                                            : emit_variable(expansion, reference);
}

static char *expand(struct substitution *substitution, struct slice text, unsigned nesting, struct error *err)
{
    struct writer writer;
    struct expansion expansion = { substitution, writer_open(&writer), nesting, err };
    bool ok = true;
    while (ok && text.size > 0) {
        if (skip_prefix(&text, "$${")) {
            fputs("${", expansion.out);
        } else if (skip_prefix(&text, "${")) {
            ok = emit_reference(&expansion, &text);
        } else {
            fputc(*text.data++, expansion.out);
            text.size--;
        }
    }
    scoped(char) expanded = writer_close(&writer);
    return ok ? take(expanded) : NULL;
}

char *substitute(struct substitution *substitution, struct slice text, struct error *err)
{
    return expand(substitution, text, 0, err);
}
