#include "loading.h"

TEST(a_misspelt_key_gets_its_position_and_the_nearest_name)
{
    assert_refused(OUTBOX "  batchsize: 1\n",
                   "f:7:3: unknown key \"batchsize\" in an item of outboxes | did you mean \"batch_size\"?");
    assert_refused(OUTBOX "  retry: {atempts: 1}\n", "did you mean \"attempts\"?");
    assert_refused(OUTBOX "  key: {txt: a}\n", "f:7:9: key: unknown key \"txt\" | did you mean \"text\"?");
}

TEST(a_misspelt_key_is_reported_before_the_key_that_it_leaves_missing)
{
    assert_refused("kafka: {broker: a}\n" OUTBOXES, "did you mean \"brokers\"?");
}

TEST(a_dotted_key_is_told_to_nest)
{
    assert_refused("kafka.brokers: a\n" OUTBOXES, "write \"kafka:\", and \"brokers:\" indented");
    assert_refused(OUTBOX "  retry.max: 1s\n", "write \"retry:\", and \"max:\" indented");
}

TEST(a_key_at_the_wrong_level_is_told_where_it_belongs)
{
    assert_refused(OUTBOX "batch_size: 1\n", "belongs directly in an item of outboxes");
    assert_refused(OUTBOX "brokers: a\n", "belongs under \"kafka:\" at the top level");
    assert_refused(OUTBOX "  attempts: 1\n", "belongs under \"retry:\"");
    assert_refused(OUTBOX "  log: {level: info}\n", "belongs directly at the top level");
    assert_refused("kafka: {sasl.username: a}\n", "belong under \"properties:\"");
}

TEST(a_key_as_other_programs_call_it_is_given_our_name)
{
    assert_refused("kafka: {bootstrap.servers: a}\n", "did you mean \"brokers\"?");
    assert_refused(OUTBOX "  dlq: {topic: a}\n", "did you mean \"dead_letter\"?");
    assert_refused(OUTBOX "inboxes: [{topic: a}]\n", "did you mean \"topics\"?");
}

TEST(a_repeated_key_is_refused)
{
    assert_refused(OUTBOX "  'sent': x\n", "f:7:3: the key \"sent\" is repeated | it is also on line 5");
    assert_refused(OUTBOX "  headers: {a: b, a: c}\n", "is repeated");
}

TEST(a_required_key_must_be_there_and_filled_in)
{
    assert_refused(OUTBOXES, "f:1:1: kafka.brokers is required");
    assert_refused(KAFKA "outboxes: []\n", "f:2:1: outboxes is required, but is empty");
    assert_refused(KAFKA "outboxes:\n- {table: t, sent: s}\n", "f:3:3: pending is required");
    assert_refused("# nothing\n", "f:1:1: the config is empty");
}

TEST(a_value_of_the_wrong_shape_is_refused)
{
    assert_refused("- a\n", "expected a map at the top level, but got a list");
    assert_refused(KAFKA "outboxes: {table: t}\n", "outboxes: expected a list, but got a map");
    assert_refused(OUTBOX "  retry: 5\n", "f:7:10: retry: expected a map");
    assert_refused(OUTBOX "  key: [a, b]\n", "key: expected a single value, but got a list");
}

TEST(an_empty_optional_key_is_absent)
{
    const struct outbox_config *outbox =
        load_outbox(OUTBOX "  key:\n  payload: ''\n  batch_size: ~\n  retry:\n  id: []\n  name: ${EMPTY}\n  "
                           "headers: {a: null}\n");
    ck_assert_ptr_null(outbox->key.setting.text);
    ck_assert_str_eq(outbox->payload.setting.text, "payload");
    ck_assert_uint_eq(outbox->batch_size, 1000);
    ck_assert_uint_eq(outbox->id.count, 0);
    ck_assert_str_eq(outbox->name, "t");
    ck_assert_uint_eq(outbox->headers.count, 0);
}

TEST(a_setting_knows_its_place_and_a_default_its_outbox)
{
    const struct outbox_config *outbox = load_outbox(OUTBOX "  key: k\n  headers: {a: b}\n");
    ck_assert_str_eq(outbox->key.setting.where, "f:7:8: key");
    ck_assert_str_eq(outbox->headers.items[0].value.setting.where, "f:8:16: headers.a");
    ck_assert_str_eq(outbox->payload.setting.where, "f:3:3: payload");
    ck_assert_str_eq(outbox->order_by.where, "f:3:3: order_by");
}
