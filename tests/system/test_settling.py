"""A row that was sent but cannot be settled is not sent again and again."""

from harness.trouble import allow_settling, refuse_settling


def add_three(outbox):
    for key, payload in [("a", "1"), ("b", "stubborn"), ("c", "2")]:
        outbox.add(key, payload)


def test_refused_mark_is_retried_without_resending(relays, outbox, database):
    add_three(outbox)
    refuse_settling(outbox, "OLD.payload = 'stubborn'")
    relay = relays.start(outbox.config())
    relay.wait_for_log(r"refuse\(\) line . at RAISE")
    outbox.wait_for("sent", 2)
    database.wait_for_polls(20)
    assert outbox.payloads("new") == ["stubborn"]

    allow_settling(outbox)
    outbox.wait_until_drained()
    assert sorted(outbox.delivered()) == ["1", "2", "stubborn"]
    assert outbox.letters() == []


def test_mark_that_a_trigger_skips_is_retried_without_resending(relays, outbox, database):
    add_three(outbox)
    refuse_settling(outbox, "OLD.payload = 'stubborn'", action="RETURN NULL")
    relay = relays.start(outbox.config())
    relay.wait_for_log("pending")
    database.wait_for_polls(20)
    allow_settling(outbox)
    outbox.wait_until_drained()
    assert sorted(outbox.delivered()) == ["1", "2", "stubborn"]


def test_mark_refused_only_at_commit_is_retried_without_resending(relays, outbox, database):
    add_three(outbox)
    database.execute(f"""
        CREATE TABLE states (name text PRIMARY KEY);
        INSERT INTO states VALUES ('new');
        ALTER TABLE {outbox.table} ADD FOREIGN KEY (state) REFERENCES states DEFERRABLE INITIALLY DEFERRED""")
    relay = relays.start(outbox.config())
    relay.wait_for_log("foreign key")
    database.wait_for_polls(20)
    database.execute("INSERT INTO states VALUES ('sent')")
    outbox.wait_until_drained()
    assert sorted(outbox.delivered()) == ["1", "2", "stubborn"]


def test_mark_that_leaves_rows_pending_is_reported_and_does_not_resend(relays, outbox, database):
    add_three(outbox)
    relay = relays.start(outbox.config(sent="error = 'wrong column'"))
    relay.wait_for_log("pending")
    database.wait_for_polls(20)
    assert sorted(outbox.delivered()) == ["1", "2", "stubborn"]


def test_refused_dead_mark_writes_only_one_letter(relays, outbox, database):
    outbox.add("a", "bad", topic=None)
    refuse_settling(outbox, "NEW.state = 'dead'")
    relay = relays.start(outbox.config())
    relay.wait_for_log(r"refuse\(\) line . at RAISE")
    database.wait_for_polls(20)
    allow_settling(outbox)
    outbox.wait_for("dead", 1)
    assert len(outbox.letters()) == 1


def test_row_refused_amid_a_backlog_is_not_marked_with_its_batch(relays, outbox, broker):
    broker.alter_topic(outbox.topic, {"cleanup.policy": "compact"})
    outbox.add_series(range(3000))
    outbox.add(None, "refused")
    outbox.add_series(range(3000, 4000))
    relay = relays.start(outbox.config(dead_letter={"max_per_minute": 0}))
    outbox.wait_for("sent", 4000)
    relay.wait_for_log("max_per_minute")
    assert outbox.payloads("new") == ["refused"]
    assert sorted(map(int, outbox.delivered())) == list(range(4000))
