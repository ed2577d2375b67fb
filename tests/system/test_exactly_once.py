"""`delivery: exactly_once`, as a read_committed consumer sees it.

The tests that take the `delivery` fixture put it through crashes, takeovers and outages as well.
"""

import pytest

from harness import Gate, Outbox, incompressible
from harness.trouble import crash_between_the_commits


def config(outbox, **overrides):
    return outbox.config(delivery="exactly_once", **overrides)


def delivered(outbox):
    outbox.broker.wait_for_transactions(outbox.topic)
    return outbox.delivered()


def letters(outbox):
    outbox.broker.wait_for_transactions(outbox.dead_letter_topic)
    return [letter.value for letter in outbox.letters()]


@pytest.mark.parametrize("sent", ["state = 'sent'", "delete"], ids=["mark", "delete"])
def test_crash_between_the_commits_repeats_nothing(relays, database, broker, sent):
    outbox = Outbox(database, broker, partitions=3)
    outbox.add_series(range(3000))
    crash_between_the_commits(relays, outbox, config(outbox, sent=sent))
    assert outbox.count("new") == 3000
    relays.drain(config(outbox, sent=sent))
    outbox.assert_arrived_in_order(3000)


def test_crash_in_the_recovery_repeats_nothing(relays, outbox):
    outbox.add_series(range(100))
    for _ in range(3):
        crash_between_the_commits(relays, outbox, config(outbox))
    relays.drain(config(outbox))
    outbox.assert_arrived_in_order(100)


def test_successor_with_smaller_batches_repeats_nothing(relays, outbox):
    outbox.add_series(range(100))
    crash_between_the_commits(relays, outbox, config(outbox))
    relays.drain(config(outbox, batch_size=7))
    outbox.assert_arrived_in_order(100)


def test_session_lost_between_the_commits_repeats_nothing(relays, outbox):
    outbox.add_series(range(100))
    gate = Gate(outbox, at_commit=True)
    relays.start(config(outbox))
    gate.abort_arrival()
    gate.open()
    outbox.assert_arrived_in_order(100)


def test_row_locked_during_the_recovery_is_not_repeated(relays, outbox, database):
    outbox.add_series(range(10))
    crash_between_the_commits(relays, outbox, config(outbox))
    outbox.add_series([11])
    with database.connect() as someone:
        someone.execute(f"SELECT FROM {outbox.table} WHERE payload = '0' FOR UPDATE")
        relay = relays.start(config(outbox))
        outbox.wait_for("sent", 10)
        relay.kill()
    relays.drain(config(outbox))
    assert sorted(map(int, delivered(outbox))) == [*range(10), 11]


def test_low_id_that_commits_after_the_crash_is_sent(relays, outbox):
    outbox.add("a", "first", id=1)
    outbox.add("a", "third", id=3)
    crash_between_the_commits(relays, outbox, config(outbox))
    outbox.add("b", "late", id=2)
    relays.drain(config(outbox))
    assert delivered(outbox) == ["first", "third", "late"]


def test_id_reused_after_a_finished_batch_is_sent(relays, outbox):
    for payload in ("old", "new"):
        outbox.add("a", payload, id=1)
        relays.drain(config(outbox, sent="delete"))
    assert delivered(outbox) == ["old", "new"]


def test_id_reused_after_a_crash_is_sent(relays, outbox, database):
    outbox.add("a", "old", id=1)
    crash_between_the_commits(relays, outbox, config(outbox))
    database.execute(f"DELETE FROM {outbox.table}")
    outbox.add("a", "new", id=1)
    relays.drain(config(outbox))
    assert delivered(outbox) == ["old", "new"]


def test_row_made_pending_again_is_sent_again(relays, outbox, database):
    outbox.add("a", "encore")
    relays.drain(config(outbox))
    database.execute(f"UPDATE {outbox.table} SET state = 'new'")
    relays.drain(config(outbox))
    assert delivered(outbox) == ["encore", "encore"]


def test_tables_of_one_name_in_two_databases_do_not_mix(relays, outbox, new_database):
    outbox.add("a", "here")
    crash_between_the_commits(relays, outbox, config(outbox))
    other = new_database()
    other.execute(f"""
        CREATE TABLE {outbox.table} (
            id bigint PRIMARY KEY, topic text, key text, payload text, headers text, state text, error text
        );
        INSERT INTO {outbox.table} VALUES (1, '{outbox.topic}', 'a', 'there', NULL, 'new')""")
    relays.drain(config(outbox), postgres=other.url)
    relays.drain(config(outbox))
    assert delivered(outbox) == ["here", "there"]


def test_dead_letter_is_written_once_across_a_crash(relays, outbox, database):
    outbox.add("a", "bad", topic="two words")
    outbox.add("a", "behind")
    crash_between_the_commits(relays, outbox, config(outbox), "OLD.payload = 'bad'", outbox.dead_letter_topic)
    relays.drain(config(outbox))
    assert letters(outbox) == [b"bad"]
    assert delivered(outbox) == ["behind"]
    error = database.value(f"SELECT error FROM {outbox.table} WHERE state = 'dead'")
    assert outbox.letters()[0].notes["letter"] in error


def test_row_that_the_broker_refuses_repeats_none_of_its_neighbours(relays, outbox, broker):
    broker.alter_topic(outbox.topic, {"max.message.bytes": 4000})
    large = incompressible(20_000)
    for key, payload in [("a", "1"), ("b", "2"), ("a", large), ("a", "3"), ("b", "4")]:
        outbox.add(key, payload)
    relays.drain(config(outbox))
    arrived = delivered(outbox)
    assert sorted(arrived) == ["1", "2", "3", "4"]
    assert arrived.index("1") < arrived.index("3")
    assert letters(outbox) == [large.encode()]


def test_topic_that_may_not_be_written_stops_no_other(relays, outbox, broker):
    guarded = broker.create_topic()
    outbox.add("a", "waits", topic=guarded)
    outbox.add("a", "free")
    with broker.writes_denied(guarded):
        relays.start(config(outbox))
        outbox.wait_for("sent", 1)
    outbox.wait_until_drained()
    broker.wait_for_transactions(guarded)
    assert [record.value for record in broker.records(guarded)] == [b"waits"]
    assert delivered(outbox) == ["free"]


def test_row_whose_mark_is_refused_is_not_repeated_by_a_successor(relays, outbox, database):
    database.execute(f"""
        ALTER TABLE {outbox.table} ADD CONSTRAINT stubborn CHECK (payload <> '0' OR state = 'new')""")
    outbox.add_series(range(10))
    relay = relays.start(config(outbox, batch_size=2))
    outbox.wait_for("sent", 9)
    relay.kill()
    database.execute(f"ALTER TABLE {outbox.table} DROP CONSTRAINT stubborn")
    relays.drain(config(outbox))
    outbox.assert_arrived_in_order(10)
