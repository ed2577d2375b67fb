#include "loading.h"

#define WAL KAFKA "outboxes:\n- table: t\n  topic: o\n  source: wal\n"

TEST(polling_needs_pending_and_sent_and_the_log_needs_neither)
{
    ck_assert_ptr_null(load_outbox(WAL)->pending.text);
    assert_refused(KAFKA "outboxes: [{table: t, topic: o, sent: s}]", "pending is required");
    assert_refused(KAFKA "outboxes: [{table: t, topic: o, pending: p, sent: ''}]",
                   "sent is required, but is empty");
}

TEST(the_log_refuses_what_only_polling_does)
{
    static const char *const keys[] = {
        "pending: p",
        "sent: s",
        "dead: d",
        "order_by: a",
        "lanes: 1",
        "listen: c",
        "cleanup: {column: c}",
        "cleanup: {after: 1d}",
        "ordering: none",
        "pooled: true",
        "delivery: exactly_once",
    };
    array_foreach(key, keys, LENGTH(keys)) {
        scoped(char) yaml = text_format(WAL "  %s\n", *key);
        assert_refused(yaml, "remove this, or use \"source: poll\"");
    }
    load(WAL "  ordering: key\n  pooled: false\n  delivery: at_least_once\n");
}

TEST(polling_refuses_the_keys_of_the_log)
{
    static const char *const keys[] = { "slot", "publication", "backfill", "messages" };
    array_foreach(key, keys, LENGTH(keys)) {
        scoped(char) yaml = text_format(OUTBOX "  wal: {%s: a}\n", *key);
        assert_refused(yaml, "this needs \"source: wal\"");
    }
}

TEST(the_default_slot_and_publication_are_legal)
{
    const struct wal_config *wal = &load_outbox(WAL "  name: Café-Events.2\n")->wal;
    ck_assert_str_eq(wal->slot, "outboxd_caf__events_2");
    ck_assert_str_eq(wal->publication, "outboxd_caf__events_2");
    scoped(char) long_name = text_format(WAL "  name: a%0100d\n", 0);
    ck_assert_uint_eq(strlen(load_outbox(long_name)->wal.slot), 63);
}

TEST(a_given_slot_and_publication_are_checked)
{
    scoped(char) longest = text_format(WAL "  wal: {slot: a%062d, publication: A%062d}\n", 0, 0);
    scoped(char) long_slot = text_format(WAL "  wal: {slot: a%063d}\n", 0);
    scoped(char) long_publication = text_format(WAL "  wal: {publication: a%063d}\n", 0);
    load(longest);
    assert_refused(long_slot, "wal.slot: this is not a legal name");
    assert_refused(long_publication, "wal.publication: a name has at most 63 bytes");
    assert_refused(WAL "  wal: {slot: Debezium}\n", "f:6:15: wal.slot: this is not a legal name");
}

TEST(two_outboxes_do_not_share_a_slot)
{
    assert_refused(WAL "- {table: T, topic: o, source: wal}\n",
                   "f:6:3: this outbox has the same slot as the one on line 3");
    assert_refused(WAL "- {table: u, topic: o, source: wal, wal: {slot: outboxd_t}}\n", "the same slot");
    load(WAL "- {table: T, topic: o, pending: p, sent: s}\n");
}
