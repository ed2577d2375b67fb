"""A row stays itself, and no other takes its place, when its table is rewritten or the config changes."""

import pytest

from harness import unique, wait_until
from harness.trouble import allow_settling, crash_between_the_commits, refuse_settling

REWRITES = {
    "vacuum": "VACUUM FULL {0}",
    "cluster": "CLUSTER {0} USING {0}_pkey",
    "other column": "ALTER TABLE {0} ALTER error TYPE varchar(300) USING error || ''",
    "id": "ALTER TABLE {0} ALTER id TYPE int",
    "payload": "ALTER TABLE {0} ALTER payload TYPE jsonb USING payload::jsonb",
}
# jsonb prints it in another way.
STUBBORN = '{"b":1,"a":"\\u00e9"}'


def insert_together(outbox, *rows):
    outbox.database.copy(f"{outbox.table} (topic, key, payload)", rows)


def values(broker, topic, count):
    return [record.value.decode() for record in broker.wait_for_records(topic, count)]


def exactly_once(outbox, **overrides):
    return outbox.config(delivery="exactly_once", **overrides)


def test_twin_that_takes_a_sent_rows_place_is_not_settled_for_it(relays, outbox, database, broker):
    database.execute(f"ALTER TABLE {outbox.table} DROP CONSTRAINT {outbox.table}_pkey")
    missing = unique("missing")
    insert_together(outbox, (outbox.topic, "a", "good"), (outbox.topic, "b", "twin"), (missing, "b", "twin"))
    refuse_settling(outbox, f"OLD.payload = 'twin' AND OLD.topic = '{outbox.topic}'")
    relay = relays.start(outbox.config(sent="delete", order_by="id"))
    relay.wait_for_log("cannot be settled")
    wait_until(lambda: outbox.count("new") == 2, "the good row to be deleted")

    database.execute(f"VACUUM FULL {outbox.table}")
    broker.create_topic(missing)
    allow_settling(outbox)
    outbox.wait_until_drained()
    assert [record.value for record in broker.records(missing)] == [b"twin"]
    assert set(outbox.delivered()) == {"good", "twin"}


def test_twins_that_die_in_one_place_get_different_letters(relays, outbox, database):
    database.execute(f"ALTER TABLE {outbox.table} DROP CONSTRAINT {outbox.table}_pkey")
    insert_together(outbox, ("no good", "a", "twin"), ("no better", "a", "twin"))
    config = {"sent": "delete", "dead": "delete", "order_by": "id"}
    relays.drain(outbox.config(pending="topic = 'no good'", **config))
    database.execute(f"VACUUM FULL {outbox.table}")
    relays.drain(outbox.config(**config))
    assert sorted(letter.notes["topic"] for letter in outbox.letters()) == ["no better", "no good"]


def test_row_that_takes_a_held_rows_place_is_not_left_out(relays, outbox, database, broker):
    missing = unique("missing")
    insert_together(
        outbox, (outbox.topic, "a", "good"), (None, "b", "bad"), (missing, "K", 1), (missing, "K", 2)
    )
    relay = relays.start(outbox.config(sent="delete", retry={"initial": "20s"}))
    relay.wait_for_log(missing)
    wait_until(lambda: outbox.count("new") == 3, "the good row to be deleted")
    database.execute(f"VACUUM FULL {outbox.table}")
    broker.create_topic(missing)
    assert values(broker, missing, 2) == ["1", "2"]


# A new type gives a row a new xmin, as being settled and made pending again does. Only a marker tells which.
@pytest.mark.parametrize(
    ("delivery", "rewrite"),
    [
        ("at_least_once", "vacuum"),
        ("at_least_once", "cluster"),
        *(("exactly_once", name) for name in REWRITES),
    ],
)
def test_unsettled_row_is_not_repeated_after_a_rewrite(relays, outbox, database, delivery, rewrite):
    insert_together(outbox, (outbox.topic, "a", "1"), (outbox.topic, "b", STUBBORN))
    refuse_settling(outbox, "OLD.key = 'b'")
    relay = relays.start(outbox.config(delivery=delivery))
    relay.wait_for_log("cannot be settled")
    outbox.wait_for("sent", 1)
    database.execute(REWRITES[rewrite].format(outbox.table))
    allow_settling(outbox)
    assert outbox.committed() == ["1", STUBBORN]


def test_unsettled_row_is_not_forgotten_during_a_long_rewrite(relays, outbox, database):
    insert_together(outbox, (outbox.topic, "a", "1"), (outbox.topic, "b", "2"))
    refuse_settling(outbox, "OLD.key = 'b'")
    relay = relays.start(exactly_once(outbox, claim_timeout="2s", retry={"initial": "8s"}))
    relay.wait_for_log("cannot be settled")
    outbox.wait_for("sent", 1)
    with database.connect() as migration:
        migration.execute(REWRITES["cluster"].format(outbox.table))
        migration.execute(f"DROP TRIGGER refuse ON {outbox.table}")
        # The relay looks every 5 seconds whether its unsettled rows are still there.
        database.wait_for_seconds(6, longest_transaction=5)
    assert outbox.committed() == ["1", "2"]


@pytest.mark.parametrize("rewrite", ["cluster", "payload"])
def test_successor_knows_an_unsettled_row_after_a_rewrite(relays, outbox, database, rewrite):
    insert_together(outbox, (outbox.topic, "a", "1"), (outbox.topic, "b", STUBBORN))
    refuse_settling(outbox, "OLD.key = 'b'")
    relay = relays.start(exactly_once(outbox))
    relay.wait_for_log("cannot be settled")
    outbox.wait_for("sent", 1)
    relay.kill()
    database.execute(REWRITES[rewrite].format(outbox.table))
    allow_settling(outbox)
    relays.drain(exactly_once(outbox))
    assert outbox.committed() == ["1", STUBBORN]


@pytest.mark.parametrize(
    ("change", "config"),
    [
        (None, {"payload": "payload || ''"}),
        (None, {"key": "upper(key)", "id": "payload", "order_by": "id"}),
        ("UPDATE {0} SET error = 'noted'", {}),
        (REWRITES["other column"], {"payload": "payload || ''"}),
        (
            "ALTER TABLE {0} DROP CONSTRAINT {0}_pkey; CREATE INDEX i ON {0} (id); CLUSTER {0} USING i",
            {"id": "id"},
        ),
    ],
    ids=["payload", "key and id", "update", "rewrite and payload", "no unique index"],
)
def test_change_between_the_commits_repeats_nothing(relays, outbox, database, change, config):
    outbox.add_series(range(10))
    crash_between_the_commits(relays, outbox, exactly_once(outbox))
    if change:
        database.execute(change.format(outbox.table))
    relays.drain(exactly_once(outbox, **config))
    outbox.assert_arrived_in_order(10)


@pytest.mark.parametrize("rewrite", ["SELECT", REWRITES["other column"]], ids=["alone", "and rewritten"])
def test_row_that_gets_another_payload_between_the_commits_is_sent(relays, outbox, database, rewrite):
    outbox.add("a", "old")
    crash_between_the_commits(relays, outbox, exactly_once(outbox))
    database.execute(f"UPDATE {outbox.table} SET payload = 'new'")
    database.execute(rewrite.format(outbox.table))
    relays.drain(exactly_once(outbox))
    assert outbox.committed() == ["old", "new"]


def test_row_settled_by_a_successor_is_sent_again_when_it_is_made_pending(relays, outbox, database):
    outbox.add("a", "encore")
    crash_between_the_commits(relays, outbox, exactly_once(outbox))
    relays.drain(exactly_once(outbox))
    database.execute(f"UPDATE {outbox.table} SET state = 'new'")
    database.execute(REWRITES["other column"].format(outbox.table))
    relays.drain(exactly_once(outbox))
    assert outbox.committed() == ["encore", "encore"]


@pytest.mark.parametrize("mended", [{}, {"lanes": 3}, {"name": "renamed"}], ids=str)
def test_reload_that_mends_sent_repeats_nothing(relays, outbox, mended):
    outbox.add_series(range(500))
    relay = relays.start(outbox.config(sent="state = NULL"))
    relay.wait_for_log("cannot be settled")
    outbox.broker.wait_for_records(outbox.topic, 500)
    relays.reload(outbox.config(sent="no_such_column = 1"))
    relays.reload(outbox.config(**mended))
    outbox.assert_arrived_in_order(500)


def test_reload_gives_an_outbox_no_rows_of_its_neighbour_on_the_table(relays, outbox, broker):
    outbox.add("a", "both")
    first = outbox.config(name="first", sent="state = NULL")
    relay = relays.start(first)
    relay.wait_for_log("cannot be settled")
    audit = broker.create_topic()
    second = outbox.config(
        name="second", pending="error IS NULL", sent="error = ''", topic_from=None, topic=audit
    )
    relays.reload(first | {"batch_size": 5}, second)
    assert values(broker, audit, 1) == ["both"]
