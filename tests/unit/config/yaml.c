#include <iconv.h>

#include "config/substitute.h"
#include "loading.h"

static struct slice encoded(const char *encoding, const char *text)
{
    static char buffer[1024];
    char *in = (char *)text;
    char *out = buffer;
    size_t in_left = strlen(text);
    size_t out_left = sizeof buffer;
    iconv_t converter = iconv_open(encoding, "UTF-8");
    ck_assert_uint_eq(iconv(converter, &in, &in_left, &out, &out_left), 0);
    iconv_close(converter);
    return (struct slice){ buffer, sizeof buffer - out_left };
}

/* `format` is given the number of its turn. */
static char *repeated(const char *head, const char *format, int times, const char *tail)
{
    struct writer writer;
    FILE *out = writer_open(&writer);
    const char *number = strstr(format, "%d");
    fputs(head, out);
    for (int i = 0; i < times; i++) {
        if (number)
            fprintf(out, "%.*s%d%s", (int)(number - format), format, i, number + 2);
        else
            fputs(format, out);
    }
    fputs(tail, out);
    return writer_close(&writer);
}

TEST(a_config_saved_on_windows_reads_like_a_clean_one)
{
#define WINDOWS                                                                                              \
    "\ufeff# é\U0001F600\r\nkafka: {brokers: a}\r\noutboxes:\r\n- table: t\r\n  pending: True\r\n  topic: " \
    "o\r\n  sent: é"
    static const char *const encodings[] = { "UTF-8", "UTF-16LE", "UTF-16BE" };
    for (size_t i = 0; i < LENGTH(encodings); i++) {
        const struct outbox_config *outbox = load_bytes(encoded(encodings[i], WINDOWS " # a\r\n"))->outboxes;
        ck_assert_str_eq(outbox->pending.text, "true");
        ck_assert_str_eq(outbox->sent.text, "é");
        assert_bytes_refused(encoded(encodings[i], WINDOWS " #- '{a}'\r\n"), "f:7:9: YAML takes the \"#\"");
    }
}

TEST(anchors_and_merges_work_and_the_nearer_key_wins)
{
    const struct config *config =
        load(KAFKA "outboxes:\n"
                   "- &first {table: t, pending: &p p, sent: s, topic: o, batch_size: 7}\n"
                   "- table: u\n  <<: [{sent: delete}, *first]\n  key: *p\n");
    const struct outbox_config *second = &config->outboxes[1];
    ck_assert_str_eq(second->table.text, "u");
    ck_assert_str_eq(second->sent.text, "delete");
    ck_assert_str_eq(second->key.setting.text, "p");
    ck_assert_uint_eq(second->batch_size, 7);
    assert_refused(OUTBOX "  <<: a\n", "<< merges maps");
    assert_refused("a: &a [*a]\n", "names no anchor");
}

TEST(what_yaml_would_silently_drop_is_refused)
{
    static const char with_nul[] = OUTBOX "  key: a\0b\n";
    assert_bytes_refused((struct slice){ with_nul, sizeof with_nul - 1 }, "f:7:9: control characters");
    assert_refused(OUTBOX "  key: \"a\\0b\"\n", "f:7:8: a NUL character");
    assert_refused(OUTBOX "  key: ! a\n", "for a tag");
    assert_refused(OUTBOX "  key: !a\n", "for a tag");
    assert_refused(OUTBOX "---\nlog: {level: debug}\n", "f:7:1: a second YAML document");
    ck_assert_str_eq(load_outbox("---\n" OUTBOX "  key: !!str null\n...\n")->key.setting.text, "null");
}

TEST(a_syntax_error_has_a_position_and_a_hint)
{
    assert_refused("kafka:\n\tbrokers: a\n", "indent with spaces");
    assert_refused(OUTBOX "# caf\xe9 au lait\n",
                   "f:7:7: invalid trailing UTF-8 octet | save the file as UTF-8");
}

TEST(nesting_is_limited_also_through_aliases)
{
    scoped(char) deep = repeated("", "[", 500000, "");
    assert_refused(deep, "f:1:33: the config is nested deeper than 32");
    assert_refused("- &a [[[[[[[[[[[[[[[[]]]]]]]]]]]]]]]]\n- [[[[[[[[[[[[[[[[*a]]]]]]]]]]]]]]]]\n",
                   "f:2:19: the config is nested deeper");
}

TEST(an_alias_bomb_is_refused)
{
    scoped(char) bomb = repeated("- &a [x, x]\n", "- &a [*a, *a, *a, *a, *a, *a, *a, *a]\n", 20, "");
    assert_refused(bomb, "beyond 4 MiB");
}

TEST(a_mebibyte_of_anything_takes_linear_time)
{
    scoped(char) headers = repeated(OUTBOX "  headers:\n", "   h%d: a\n", 70000, "");
    scoped(char) anchors = repeated("", "- &a%d a\n", 80000, "- *a0\n");
    scoped(char) directives = repeated("", "%TAG !%d! a\n", 65000, "---\n");
    scoped(char) references = repeated(OUTBOX "  key: a", "${EMPTY}", 120000, "\n");
    scoped(char) outboxes = repeated(KAFKA "outboxes:\n- &a {table: t, pending: p, sent: s, topic: o}\n",
                                     "- {<<: *a, name: n%d}\n", 40000, "");
    usec_t start = clock_now();
    ck_assert_uint_eq(load_outbox(headers)->headers.count, 70000);
    assert_refused(anchors, "expected a map");
    assert_refused(directives, "%TAG directives");
    ck_assert_str_eq(load_outbox(references)->key.setting.text, "a");
    assert_refused(outboxes, "more than 1000");
    ck_assert_int_lt(clock_now() - start, 10 * SECOND);
}

TEST(the_size_limit_is_one_mebibyte)
{
    scoped(char) padded = repeated(OUTBOX, "#", CONFIG_MAX_BYTES, "");
    ck_assert_uint_eq(load_bytes((struct slice){ padded, CONFIG_MAX_BYTES })->outbox_count, 1);
    assert_bytes_refused((struct slice){ padded, CONFIG_MAX_BYTES + 1 }, "larger than 1 MiB");
}

TEST(an_endless_or_unreadable_file_is_refused)
{
    struct error err;
    ck_assert_ptr_null(config_load("/dev/zero", &err));
    assert_contains(err.message, "/dev/zero:1:1: the config is larger than 1 MiB");
    ck_assert_ptr_null(config_parse("f", slice_of("postgres: ${file:/dev/zero}"), &err));
    assert_contains(err.message, "f:1:11: cannot use ${file:/dev/zero}: it is larger than 1 MiB");
    ck_assert_ptr_null(config_load("/", &err));
    assert_contains(err.message, "Is a directory");
}

TEST(a_first_key_that_is_a_map_is_refused)
{
    assert_refused("? {headers: x}\n: y\n", "a key must be a plain name");
    assert_refused("{{headers: x}}\n", "a key must be a plain name");
}
