#include "loading.h"

static const char *expanded(const char *text)
{
    scoped(char) yaml = text_format(OUTBOX "  key:\n    text: %s\n", text);
    return load_outbox(yaml)->key.setting.text;
}

TEST(variables_are_replaced_inside_values)
{
    ck_assert_str_eq(expanded("a${NAME}b${EMPTY}"), "asecretb");
    ck_assert_str_eq(expanded("${NAME:-a} ${EMPTY:-b} ${UNSET:-{c}} ${UNSET:-${NAME}}"),
                     "secret b {c} secret");
    ck_assert_str_eq(expanded("$${NAME} $$ $NAME"), "${NAME} $$ $NAME");
}

TEST(what_a_reference_gives_is_not_read_again)
{
    ck_assert_str_eq(expanded("${AWKWARD}"), " a: #'${SECRET}\n");
    ck_assert_str_eq(expanded("${WORD}"), "null");
}

TEST(a_file_loses_only_its_last_newline)
{
    ck_assert_str_eq(expanded("${file:/${NAME}}"), SECRET);
    ck_assert_str_eq(expanded("${file:/windows}"), SECRET);
    ck_assert_str_eq(expanded("${file:/lines}"), "a\n");
}

TEST(a_reference_that_cannot_be_followed_is_refused)
{
    assert_refused(OUTBOX "  key: ${UNSET}\n", "f:7:8: the environment variable UNSET is not set");
    assert_refused(OUTBOX "  key: ${file:/${SECRET}}\n", "${file:/${SECRET}}: No such file");
    assert_refused(OUTBOX "  key: ${" SECRET "\n", "does not start a valid reference");
    assert_refused(OUTBOX "  key: ${NAME:a}\n", "does not start a valid reference");
    assert_refused(OUTBOX "  key: ${A:-${A:-${A:-${A:-${A:-a}}}}}\n", "nested deeper");
}

TEST(a_substituted_value_is_never_quoted)
{
    assert_refused(OUTBOX "  batch_size: ${SECRET}\n", "the substituted value is not a whole number");
    assert_refused(OUTBOX "  ordering: ${file:/secret}\n", "the substituted value is not one of");
    assert_refused(OUTBOX "  key: &a ${SECRET}\n  *a : b\n", "a key must be a plain name");
}
