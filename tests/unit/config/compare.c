#include "config/config.h"

#include "loading.h"

static bool same(const char *first, const char *second)
{
    struct error err;
    scoped_struct(config) a = config_parse("a", slice_of(first), &err);
    scoped_struct(config) b = config_parse("b", slice_of(second), &err);
    ck_assert_msg(a && b, "%s", err.message);
    return config_same_kafka(&a->kafka, &b->kafka) && config_same_outbox(a->outboxes, b->outboxes);
}

/* It fails when an outbox gains a kind of option that compare.c does not know. */
TEST(layout_and_spelt_out_defaults_are_no_change)
{
    ck_assert(same(KAFKA OUTBOXES, "# A comment\n" OUTBOX "  poll_interval: 20ms\nlog: {level: debug}\n"));
}

TEST(each_kind_of_option_can_differ)
{
    static const char *const pairs[][2] = {
        { OUTBOX, OUTBOX "  batch_size: 5" },
        { OUTBOX, OUTBOX "  batch_bytes: 5MiB" },
        { OUTBOX, OUTBOX "  claim_timeout: 5s" },
        { OUTBOX, OUTBOX "  ordering: none" },
        { OUTBOX, OUTBOX "  listen: c" },
        { OUTBOX, OUTBOX "  dead: delete" },
        { OUTBOX "  id: [a, b]", OUTBOX "  id: [b, a]" },
        { OUTBOX "  key: k", OUTBOX "  key: {text: k}" },
        { OUTBOX "  headers: {a: b}", OUTBOX "  headers: {a: c}" },
        { OUTBOX "postgres: password=a", OUTBOX "postgres: password=b" },
        { KAFKA OUTBOXES, "kafka: {brokers: 'b:1'}\n" OUTBOXES },
        { KAFKA OUTBOXES, "kafka: {brokers: 'a:1', properties: {client.id: x}}\n" OUTBOXES },
    };
    for (size_t i = 0; i < LENGTH(pairs); i++) {
        ck_assert_msg(!same(pairs[i][0], pairs[i][1]), "%s", pairs[i][1]);
        ck_assert(same(pairs[i][1], pairs[i][1]));
    }
}
