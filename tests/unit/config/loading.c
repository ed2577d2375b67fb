#include "loading.h"

#include <errno.h>

#include "config/substitute.h"

static struct property variables[] = {
    { "SECRET", SECRET }, { "EMPTY", "" }, { "NAME", "secret" }, { "AWKWARD", " a: #'${SECRET}\n" },
    { "WORD", "null" },
};

static struct property files[] = {
    { "/secret", SECRET "\n" },
    { "/windows", SECRET "\r\n" },
    { "/lines", "a\n\n" },
};

const char *property(struct properties properties, const char *name)
{
    for (size_t i = 0; i < properties.count; i++)
        if (strcmp(properties.items[i].name, name) == 0)
            return properties.items[i].value;
    return NULL;
}

static const char *made_up_variable(const char *name)
{
    return property((struct properties){ variables, LENGTH(variables) }, name);
}

static char *made_up_file(const char *path, size_t *size)
{
    const char *content = property((struct properties){ files, LENGTH(files) }, path);
    if (!content) {
        errno = ENOENT;
        return NULL;
    }
    *size = strlen(content);
    return must(strdup(content));
}

static const struct environment made_up = { made_up_variable, made_up_file };

const struct config *load_bytes(struct slice yaml)
{
    static struct config *last;
    struct error err = { 0 };
    config_free(last);
    last = config_parse_in(&made_up, "f", yaml, &err);
    ck_assert_msg(last, "%s", err.message);
    return last;
}

const struct config *load(const char *yaml)
{
    return load_bytes(slice_of(yaml));
}

const struct outbox_config *load_outbox(const char *yaml)
{
    return load(yaml)->outboxes;
}

void assert_bytes_refused(struct slice yaml, const char *expected)
{
    struct error err = { 0 };
    scoped_struct(config) config = config_parse_in(&made_up, "f", yaml, &err);
    ck_assert_msg(!config, "accepted, instead of \"%s\"", expected);
    scoped(char) said = text_format("%s | %s", err.message, err.hint);
    ck_assert_int_eq(err.kind, FAULT_CONFIG);
    ck_assert_msg(strncmp(said, "f:", 2) == 0, "no position in \"%s\"", said);
    ck_assert_msg(!strstr(said, SECRET), "a secret in \"%s\"", said);
    assert_contains(said, expected);
}

void assert_refused(const char *yaml, const char *expected)
{
    assert_bytes_refused(slice_of(yaml), expected);
}
