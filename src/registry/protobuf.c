#include "registry/protobuf.h"

#include <ctype.h>

enum {
    DEEPEST = 32,
};

static bool is_word_part(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '.';
}

static const char *after_string(const char *at)
{
    const char quote = *at++;
    for (; *at && *at != quote; at++)
        at += *at == '\\' && at[1];
    return at + (*at != '\0');
}

/* A word, or one sign; empty at the end. The text ends in a NUL. */
static struct slice next_token(const char **rest)
{
    for (const char *at = *rest, *end;;) {
        if (isspace((unsigned char)*at)) {
            at++;
        } else if (text_starts_with(at, "//")) {
            at = strchrnul(at, '\n');
        } else if (text_starts_with(at, "/*")) {
            at = (end = strstr(at + 2, "*/")) ? end + 2 : strchr(at, '\0');
        } else {
            end = *at == '"' || *at == '\'' ? after_string(at) : at + (*at != '\0');
            while (is_word_part(*at) && is_word_part(*end))
                end++;
            *rest = end;
            return (struct slice){ at, (size_t)(end - at) };
        }
    }
}

/* Takes that and a dot off the front of the name, or else nothing. */
static bool strip(struct slice *name, struct slice part)
{
    if (name->size < part.size || memcmp(name->data, part.data, part.size) != 0 ||
        (name->size > part.size && name->data[part.size] != '.'))
        return false;
    size_t size = part.size + (name->size > part.size);
    *name = (struct slice){ name->data + size, name->size - size };
    return true;
}

static struct slice package_of(const char *rest)
{
    int depth = 0;
    for (struct slice token; (token = next_token(&rest)).size > 0;
         depth += (*token.data == '{') - (*token.data == '}'))
        if (depth == 0 && slice_equal(token, slice_of("package")))
            return next_token(&rest);
    return slice_of("");
}

/* Goes into the block of each part of the name in turn, and counts the messages before it. */
static size_t find_path(const char *rest, struct slice name, int64_t path[DEEPEST])
{
    size_t found = 0;
    int64_t index = 0;
    int depth = 0; /* below the block that is being searched */
    struct slice before[2] = { 0 };
    for (struct slice token; depth >= 0 && found < DEEPEST && (token = next_token(&rest)).size > 0;) {
        bool opens_message = depth == 0 && *token.data == '{' && slice_equal(before[0], slice_of("message"));
        if (opens_message && strip(&name, before[1])) {
            path[found++] = index;
            index = 0;
            if (name.size == 0)
                return found;
        } else {
            index += opens_message;
            depth += (*token.data == '{') - (*token.data == '}');
        }
        before[0] = before[1];
        before[1] = token;
    }
    return 0;
}

bool protobuf_put_indexes(struct slice file, struct slice name, struct output *out)
{
    int64_t path[DEEPEST];
    struct slice package = package_of(file.data);
    struct slice inside = name;
    size_t count = package.size > 0 && strip(&inside, package) ? find_path(file.data, inside, path) : 0;
    count = count ?: find_path(file.data, name, path);
    if (count == 0)
        return false;
    bool is_first = count == 1 && *path == 0;
    put_long(out, is_first ? 0 : (int64_t)count);
    array_foreach(index, path, is_first ? 0 : count)
        put_long(out, *index);
    return true;
}

bool protobuf_skip_indexes(struct slice *rest)
{
    int64_t count;
    bool is_read = get_long(rest, &count) && count >= 0;
    for (int64_t index; is_read && count > 0; count--)
        is_read = get_long(rest, &index) && index >= 0;
    return is_read;
}
