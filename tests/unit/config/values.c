#include "loading.h"

TEST(durations_and_sizes_carry_units)
{
    ck_assert_int_eq(load_outbox(OUTBOX "  poll_interval: 25 ms\n")->poll_interval, 25 * MILLISECOND);
    ck_assert_int_eq(load_outbox(OUTBOX "  poll_interval: 1.1s\n")->poll_interval, 1100 * MILLISECOND);
    ck_assert_int_eq(load_outbox(OUTBOX "  claim_timeout: 10m\n")->claim_timeout, 10 * MINUTE);
    ck_assert_uint_eq(load_outbox(OUTBOX "  batch_bytes: 512 mib\n")->batch_bytes, 512 << 20);
    ck_assert_uint_eq(load_outbox(OUTBOX "  batch_bytes: 2MB\n")->batch_bytes, 2000000);
    ck_assert_uint_eq(load_outbox(OUTBOX "  batch_size: 100_000\n")->batch_size, 100000);
    assert_refused(OUTBOX "  poll_interval: 20\n", "f:7:18: poll_interval: \"20\" is not a duration");
    assert_refused(OUTBOX "  poll_interval: 1M\n", "is not a duration");
    assert_refused(OUTBOX "  batch_bytes: 8\n", "is not a size");
    assert_refused(OUTBOX "  batch_size: 10k\n", "is not a whole number");
    assert_refused(OUTBOX "  batch_size: 1.000\n", "is not a whole number");
    assert_refused(OUTBOX "  batch_size: -1\n", "is not a whole number");
}

TEST(amounts_stay_within_their_limits_and_never_wrap)
{
    static const char *const lines[] = {
        "batch_size: 0",          "batch_size: 100001",
        "batch_size: 4294967297", "batch_size: 18446744073709551617",
        "batch_bytes: 513MiB",    "max_event_bytes: 17179869185GiB",
        "claim_timeout: 999ms",   "claim_timeout: 601s",
        "poll_interval: 0.5ms",   "poll_interval: 61m",
        "retry: {attempts: 0}",
    };
    for (size_t i = 0; i < LENGTH(lines); i++) {
        scoped(char) yaml = text_format(OUTBOX "  %s\n", lines[i]);
        assert_refused(yaml, "is out of range | it must be from");
    }
}

TEST(words_are_read_in_any_case_and_a_near_miss_is_refused)
{
    ck_assert_int_eq(load_outbox(OUTBOX "  pooled: True\n")->pooled, POOLING_ON);
    ck_assert_int_eq(load_outbox(OUTBOX "  pooled: 'false'\n")->pooled, POOLING_OFF);
    ck_assert_int_eq(load(OUTBOX "log: {level: DEBUG}\n")->log.level, LEVEL_DEBUG);
    ck_assert_str_eq(load_outbox(OUTBOX "  dead: |\n    DELETE\n")->dead.text, "delete");
    assert_refused(OUTBOX "  pooled: flase\n", "did you mean \"false\"?");
}

TEST(what_is_off_by_default_may_be_written_so)
{
    ck_assert_ptr_null(load_outbox(OUTBOX "  listen: off\n  pooled: true\n")->listen);
    ck_assert_ptr_null(load_outbox(OUTBOX "  listen: False\n")->listen);
    ck_assert_ptr_null(load(OUTBOX "http: {listen: off}\n")->http_listen.text);
    assert_refused(OUTBOX "  listen: true\n", "not a switch");
}

TEST(a_list_may_be_typed_with_commas)
{
    static const char *const forms[] = { OUTBOX "  id: a ,b c,\n", OUTBOX "  id: [a, ' b c']\n" };
    for (size_t i = 0; i < LENGTH(forms); i++) {
        struct names id = load_outbox(forms[i])->id;
        ck_assert_uint_eq(id.count, 2);
        ck_assert_str_eq(id.items[0], "a");
        ck_assert_str_eq(id.items[1], "b c");
    }
}

TEST(a_constant_is_kept_exactly)
{
    const struct outbox_config *outbox =
        load_outbox(OUTBOX "  key: {text: ''}\n  headers: {a: {text: ' $error '}}\n");
    ck_assert(outbox->key.constant);
    ck_assert_str_eq(outbox->key.setting.text, "");
    ck_assert_str_eq(outbox->headers.items[0].value.setting.text, " $error ");
    assert_refused(OUTBOX "  key: {text: }\n", "the constant is missing");
}

TEST(sql_that_a_comment_would_cut_is_refused)
{
    static const char *const lines[] = {
        "key: payload #>> '{a}'",
        "key: payload #> path",
        "key: payload #- '{a}'",
        "key: \"Content\" #>> '{a}'",
        "key: payload\n    #>> '{a}'",
        "key: a || ' #1'",
        "dead: é = é #- '{a}'",
        "headers:\n    a: payload #>> '{a}'",
        "headers: {a: payload #>> '{a}'}",
        "headers: {a: payload #>> '{a}'}\n  key: k",
    };
    for (size_t i = 0; i < LENGTH(lines); i++) {
        scoped(char) yaml = text_format(OUTBOX "  %s\n", lines[i]);
        assert_refused(yaml, "for a comment, and drops the rest of the line | write >-");
    }
}

TEST(a_real_comment_after_sql_is_fine)
{
    static const char *const comments[] = { " # it's #>> fine", " #note", " #-- note", "\n#- table: old" };
    for (size_t i = 0; i < LENGTH(comments); i++) {
        scoped(char) yaml = text_format(OUTBOX "  key: a->>'b'%s\n", comments[i]);
        ck_assert_str_eq(load_outbox(yaml)->key.setting.text, "a->>'b'");
    }
    ck_assert_str_eq(load_outbox(OUTBOX "  key: >-\n    a #>> '{b}'\n")->key.setting.text, "a #>> '{b}'");
}

TEST(a_syntax_error_on_sql_that_starts_with_a_quote_suggests_a_block)
{
    assert_refused(OUTBOX "  dead: \"Status\" = 'dead'\n", "starts with a quote, write >-");
    assert_refused(OUTBOX "  key: \"Content\"::json->>'a'\n", "starts with a quote, write >-");
    assert_refused(OUTBOX "  key: 'a' || b\n", "starts with a quote, write >-");
}

TEST(the_error_placeholder_belongs_to_dead)
{
    ck_assert_str_eq(load_outbox(OUTBOX "  dead: e = $error\n")->dead.text, "e = $error");
    ck_assert_str_eq(load_outbox(OUTBOX "  key: a$error->>'$error'\n")->key.setting.text,
                     "a$error->>'$error'");
    assert_refused(KAFKA "outboxes: [{table: t, pending: p, sent: e = $error}]",
                   "sent: $error has a value only in dead");
}

TEST(a_no_break_space_is_named_unless_it_is_data)
{
    assert_refused(OUTBOX "  dead: a\u00a0= 1\n", "f:7:9: dead: this SQL has a no-break space");
    assert_refused(OUTBOX "  key:\u00a0a\n  payload: b\n", "a colon with a no-break space");
    assert_refused("log:\n  level:\u00a0info\n  format: text\n", "a colon with a no-break space");
    ck_assert_str_eq(load_outbox(OUTBOX "  dead: a = '\u00a0'\n")->dead.text, "a = '\u00a0'");
}
