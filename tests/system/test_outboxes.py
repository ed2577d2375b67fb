"""Several outboxes in one process, and an outbox that is broken as a whole."""

import pytest

from harness import Outbox
from services.ports import HOST, reserve_port

# How to break an outbox, the cause's words, and how to mend it.
BREAKAGES = {
    "no table": ("ALTER TABLE {table} RENAME TO away", "exist|no such", "ALTER TABLE away RENAME TO {table}"),
    "no column": (
        "ALTER TABLE {table} RENAME headers TO away",
        "column.*headers",
        "ALTER TABLE {table} RENAME away TO headers",
    ),
    "no privilege": (
        "REVOKE UPDATE ON {table} FROM {role}",
        "permission|privilege",
        "GRANT UPDATE ON {table} TO {role}",
    ),
    "row security": (
        "ALTER TABLE {table} ENABLE ROW LEVEL SECURITY",
        "row.level security",
        "ALTER TABLE {table} DISABLE ROW LEVEL SECURITY",
    ),
}


@pytest.mark.parametrize("when", ["at start", "while running"])
@pytest.mark.parametrize("breakage", BREAKAGES)
def test_broken_outbox_says_why_stops_no_other_and_recovers(relays, outbox, database, broker, breakage, when):
    names = {"table": outbox.table, "role": database.role}
    damage, cause, repair = (text.format(**names) for text in BREAKAGES[breakage])
    healthy = Outbox(database, broker)
    if when == "while running":
        relay = relays.start(outbox.config(), healthy.config())
        database.wait_for_polls()
    database.execute(f"INSERT INTO {outbox.table} (key, payload) VALUES ('a', 'patient'); {damage}")
    if when == "at start":
        relay = relays.start(outbox.config(), healthy.config())
    relay.wait_for_log(cause)
    healthy.add("a", "unaffected")
    healthy.wait_until_drained()

    database.execute(repair)
    outbox.wait_until_drained()
    assert outbox.delivered() == ["patient"]
    assert outbox.letters() == []


def test_failing_condition_stops_the_outbox_and_blames_no_row(relays, outbox, database):
    outbox.add("0", "patient")
    relay = relays.start(outbox.config(pending="state = 'new' AND 1 / key::int > 0"))
    relay.wait_for_log("division by zero")
    database.wait_for_polls(5)
    database.execute(f"UPDATE {outbox.table} SET key = '1'")
    outbox.wait_until_drained()
    assert outbox.delivered() == ["patient"]
    assert outbox.letters() == []


def test_mistyped_column_is_reported_with_the_nearest_name(relays, outbox):
    outbox.add("a", "1")
    relay = relays.start(outbox.config(key="paylod"))
    relay.wait_for_log(r"(?s)paylod.*payload")
    assert outbox.payloads("new") == ["1"]


def test_fixed_topic_that_names_a_column_is_refused(relays, outbox):
    outbox.add("a", "1")
    relay = relays.start(outbox.config(topic="topic", topic_from=None), options=["--once", "--timeout", "2s"])
    assert relay.wait() in (1, 78)
    assert relay.logged("topic_from")


def test_one_process_serves_several_databases_though_one_is_down(relays, outbox, new_database, broker):
    second = Outbox(new_database(), broker)
    unreachable = outbox.config(name="down", postgres=f"postgresql://relay@{HOST}:{reserve_port()}/shop")
    relay = relays.start(unreachable, outbox.config(), second.config(postgres=second.database.url))
    relay.wait_for_log("refused")
    for each in (outbox, second):
        each.add("a", each.database.name)
        each.wait_until_drained()
        assert each.delivered() == [each.database.name]
