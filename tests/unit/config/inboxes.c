#include "config/config.h"
#include "loading.h"

#define INBOX KAFKA "inboxes:\n- name: pay ments\n  handler: h\n"
#define WITH_TOPICS INBOX "  topics: a, b\n"

TEST(an_inbox_needs_three_keys_and_no_outbox)
{
    const struct config *config = load(WITH_TOPICS "postgres: dbname=d\n");
    ck_assert_uint_eq(config->outbox_count, 0);
    ck_assert_uint_eq(config->inboxes->topics.count, 2);
    ck_assert_str_eq(config->inboxes->group, "outboxd.pay ments");
    ck_assert_str_eq(config->inboxes->dead_letter.topic, "outboxd.dlq.pay_ments");
    ck_assert_str_eq(property(config->inboxes->postgres, "dbname"), "d");
    ck_assert_int_eq(config->inboxes->window, 48 * HOUR);
}

TEST(an_inbox_that_cannot_work_is_refused)
{
    assert_refused(INBOX, "topics is required");
    assert_refused(INBOX "  topics: ','\n", "topics: at least one is required");
    assert_refused(INBOX "  topics: [a, '^b.*']\n", "f:5:11: topics: number 2 is not a legal topic name");
    assert_refused(INBOX "  topics: a, a\n", "number 2 repeats");
    assert_refused(WITH_TOPICS "  dead_letter: {topic: b}\n", "also the dead-letter topic");
    assert_refused(WITH_TOPICS "  retry: {initial: 1h}\n", "the first wait is longer");
    assert_refused(WITH_TOPICS "- {name: pay ments, handler: h, topics: c}\n", "same name as an earlier one");
    assert_refused(WITH_TOPICS "  group: g\n- {name: n, handler: h, topics: c, group: g}\n", "same group");
    assert_refused(OUTBOX "inboxes: [{name: t, handler: h, topics: c}]\n", "same name as an outbox");
}

TEST(narrowing_to_an_inbox_leaves_it_alone)
{
    struct error err;
    scoped_struct(config) config = config_parse("f", slice_of(WITH_TOPICS OUTBOXES), &err);
    ck_assert(!config_narrow(config, "payments", &err));
    ck_assert_str_eq(err.hint, "did you mean \"pay ments\"?");
    ck_assert(config_narrow(config, "pay ments", &err));
    ck_assert(config->inbox_count == 1 && config->outbox_count == 0);
}

TEST(inboxes_differ_by_their_keys)
{
    struct error err;
    scoped_struct(config) plain = config_parse("f", slice_of(WITH_TOPICS), &err);
    ck_assert(config_same_inbox(plain->inboxes, load(WITH_TOPICS "  window: 2d\n")->inboxes));
    ck_assert(!config_same_inbox(plain->inboxes, load(WITH_TOPICS "  window: 3d\n")->inboxes));
}

TEST(each_database_is_listed_once)
{
    const struct config *config =
        load(WITH_TOPICS "- {name: n, handler: h, topics: c, postgres: dbname=other}\n" OUTBOXES);
    struct database_configs databases = config_databases(config->arena, config);
    ck_assert_uint_eq(databases.count, 2);
    ck_assert(databases.items[0].needs_schema);
}

TEST(the_schemas_outbox_needs_no_other_key_and_yields_to_any)
{
    const struct outbox_config *outbox = load_outbox(KAFKA "outboxes: [{table: outboxd.outbox}]\n");
    ck_assert_str_eq(outbox->dead.text, "dead_reason = $error");
    ck_assert_str_eq(outbox->topic_from.setting.text, "topic");
    outbox = load_outbox(KAFKA "outboxes: [{table: outboxd.outbox, topic: t, key: k, source: wal}]\n");
    ck_assert_str_eq(outbox->key.setting.text, "k");
    ck_assert(!outbox->topic_from.setting.text && !outbox->pending.text);
}
