#include "loading.h"

TEST(an_outbox_has_the_promised_defaults)
{
    const struct outbox_config *outbox = load_outbox(OUTBOX);
    ck_assert_str_eq(outbox->dead.text, "s");
    ck_assert_str_eq(outbox->topic_prefix, "");
    ck_assert_int_eq(outbox->poll_interval, 20 * MILLISECOND);
    ck_assert_uint_eq(outbox->batch_bytes, 8 << 20);
    ck_assert_uint_eq(outbox->max_event_bytes, 64 << 20);
    ck_assert_int_eq(outbox->claim_timeout, 10 * SECOND);
    ck_assert_uint_eq(outbox->retry.attempts, 5);
    ck_assert_int_eq(outbox->retry.initial, 100 * MILLISECOND);
    ck_assert_int_eq(outbox->retry.max, 30 * SECOND);
    ck_assert_str_eq(outbox->dead_letter.topic, "outboxd.dlq.t");
    ck_assert_uint_eq(outbox->dead_letter.max_per_minute, 100);
    ck_assert_int_eq(load(OUTBOX)->log.level, LEVEL_INFO);
}

TEST(the_name_and_the_dead_letter_topic_follow_the_table)
{
    const struct outbox_config *outbox =
        load_outbox(KAFKA "outboxes: [{table: '\"a.b\".\"Café \"\"x.y\"', pending: p, sent: s, topic: o}]");
    ck_assert_str_eq(outbox->name, "Café \"x.y");
    ck_assert_str_eq(outbox->dead_letter.topic, "outboxd.dlq.Caf___x.y");
}

TEST(names_are_unique)
{
    assert_refused(OUTBOX "- {table: other.t, pending: p, sent: s, topic: o}\n",
                   "f:7:3: this outbox has the same name as the one on line 3");
}

TEST(an_outbox_has_exactly_one_source_of_topics)
{
    assert_refused(WITHOUT_TOPIC, "f:3:3: one of topic and topic_from is required");
    assert_refused(OUTBOX "  topic_from: c\n", "f:7:15: topic_from: cannot be used together with topic");
}

TEST(fixed_topics_are_legal_with_their_prefix)
{
    scoped(char) too_long = text_format(WITHOUT_TOPIC "  topic: ab\n  topic_prefix: %0248d\n", 0);
    assert_refused(too_long, "topic: this does not give a legal topic name");
    assert_refused(WITHOUT_TOPIC "  topic: a || b\n", "use topic_from");
    assert_refused(WITHOUT_TOPIC "  topic_from: {text: ''}\n", "topic_from: this does not give a legal");
    assert_refused(WITHOUT_TOPIC "  topic_from: c\n  topic_prefix: a/\n",
                   "topic_prefix: this does not give a legal");
    assert_refused(OUTBOX "  dead_letter: {topic: ..}\n", "dead_letter.topic: this does not give a legal");
}

TEST(the_topic_is_not_the_dead_letter_topic)
{
    assert_refused(OUTBOX "  topic_prefix: a.\n  dead_letter: {topic: a.o}\n", "also the dead-letter topic");
}

TEST(the_first_wait_is_at_most_the_longest)
{
    ck_assert_int_eq(load_outbox(OUTBOX "  retry: {initial: 30s}\n")->retry.initial, 30 * SECOND);
    assert_refused(OUTBOX "  retry: {initial: 31s}\n", "f:7:20: retry.initial: the first wait");
    assert_refused(OUTBOX "  retry: {max: 99ms}\n", "f:7:16: retry.max: the first wait");
}

TEST(exactly_once_refuses_what_it_cannot_serve)
{
#define ONCE OUTBOX "  delivery: exactly_once\n"
    ck_assert_int_eq(load_outbox(ONCE "  batch_size: 10000\n")->delivery, DELIVERY_EXACTLY_ONCE);
    assert_refused(ONCE "  batch_size: 10001\n", "batch_size: exactly_once");
    assert_refused(ONCE "  pooled: true\n", "pooled: exactly_once");
    assert_refused(ONCE "  ordering: none\n", "ordering: exactly_once");
    assert_refused(ONCE "  lanes: 2\n", "lanes: exactly_once");
}

TEST(listening_needs_a_direct_connection)
{
    ck_assert_str_eq(load_outbox(OUTBOX "  listen: c\n")->listen, "c");
    assert_refused(OUTBOX "  listen: c\n  pooled: true\n", "f:7:11: listen: notifications do not pass");
}

TEST(cleanup_needs_both_keys_and_rows_that_stay)
{
#define CLEANUP "cleanup: {column: c, after: 1s}"
    ck_assert_int_eq(load_outbox(OUTBOX "  " CLEANUP)->cleanup.after, SECOND);
    assert_refused(OUTBOX "  cleanup: {column: c}\n", "cleanup.after is required");
    assert_refused(OUTBOX "  cleanup: {after: 1d}\n", "cleanup.column is required");
    assert_refused(KAFKA "outboxes: [{table: t, pending: p, sent: DELETE, topic: o, " CLEANUP "}]",
                   "leaves no sent rows");
}

TEST(cloudevents_need_a_type_and_a_source)
{
    ck_assert_str_eq(
        load_outbox(OUTBOX "  cloudevents: {type: a, source: b}\n")->cloudevents.source.setting.text, "b");
    assert_refused(OUTBOX "  cloudevents: {type: a}\n", "cloudevents.source is required");
    assert_refused(OUTBOX "  cloudevents: {source: a}\n", "cloudevents.type is required");
    assert_refused(OUTBOX "  cloudevents: {content_type: a}\n", "cloudevents.type is required");
}

TEST(only_the_schemas_outbox_is_insert_only_unasked)
{
#define SCHEMAS KAFKA "outboxes:\n- table: outboxd.outbox\n"
    ck_assert(!load_outbox(OUTBOX)->insert_only);
    ck_assert(load_outbox(OUTBOX "  insert_only: True\n")->insert_only);
    ck_assert(load_outbox(SCHEMAS)->insert_only);
    ck_assert(load_outbox(SCHEMAS "  insert_only:\n")->insert_only);
    ck_assert(!load_outbox(SCHEMAS "  insert_only: false\n")->insert_only);
    ck_assert(!load_outbox(SCHEMAS "  pending: topic <> 'draft'\n")->insert_only);
    assert_refused(OUTBOX "  insert_only: ture\n", "did you mean \"true\"?");
}
