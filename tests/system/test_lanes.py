"""Lanes, which run side by side and spread over the relays."""

from collections import Counter

import pytest

from harness import Outbox
from services import wait_until


@pytest.fixture
def outbox(database, broker):
    return Outbox(database, broker, partitions=3)


def lanes_owned(database):
    """Return how many lanes each relay owns, fewest first."""
    owners = database.column("""
        SELECT split_part(application_name, ' ', 2) FROM pg_locks JOIN pg_stat_activity USING (pid)
        WHERE locktype = 'advisory' AND objsubid = 1 AND datname = current_database()""")
    return sorted(Counter(owners).values())


@pytest.mark.parametrize("key", ["key", "convert_to(key, 'UTF8')"])
def test_each_key_is_settled_by_one_lane(relays, outbox, database, key):
    outbox.add_series(range(2000), keys=40)
    relays.drain(outbox.config(lanes=4, key=key, sent="state = 'sent', error = pg_backend_pid()"))
    outbox.assert_arrived_in_order(2000)
    assert database.value(f"SELECT count(DISTINCT error) FROM {outbox.table}") == 4
    assert database.value(f"SELECT count(DISTINCT (key, error)) FROM {outbox.table}") == 40


@pytest.mark.parametrize("key", ["nullif(key, key)", None])
def test_rows_without_a_key_are_shared_out(relays, outbox, database, key):
    outbox.add_series(range(200))
    relays.drain(outbox.config(lanes=3, key=key, sent="state = 'sent', error = pg_backend_pid()"))
    assert sorted(map(int, outbox.delivered())) == list(range(200))
    assert database.value(f"SELECT count(DISTINCT error) FROM {outbox.table}") == 3


def test_lanes_spread_over_the_relays_and_come_back(relays, outbox, database):
    config = outbox.config(lanes=4)
    relays.start(config)
    wait_until(lambda: lanes_owned(database) == [4], "one relay to own every lane")
    outbox.add_series(range(3000), keys=40)
    second = relays.start(config)
    wait_until(lambda: lanes_owned(database) == [2, 2], "the lanes to spread")
    outbox.add_series(range(3000, 6000), keys=40)
    second.stop()
    wait_until(lambda: lanes_owned(database) == [4], "the lanes to come back")
    outbox.assert_arrived_in_order(6000)


def test_relays_that_disagree_on_the_count_keep_order_and_repeat_nothing(relays, outbox, database):
    for lanes in (1, 2, 3):
        relays.start(outbox.config(lanes=lanes, batch_size=50))
    wait_until(lambda: lanes_owned(database) == [1, 2, 3], "every lane of each count to run")
    for start in range(0, 6000, 200):
        outbox.add_series(range(start, start + 200), keys=7)
    outbox.assert_arrived_in_order(6000)


def test_row_whose_key_fails_gets_one_letter_and_stops_no_lane(relays, outbox):
    for number in range(40):
        outbox.add("broken" if number == 3 else str(number), str(number))
    relays.drain(outbox.config(lanes=3, key="key::int"))
    assert sorted(map(int, outbox.delivered())) == [number for number in range(40) if number != 3]
    assert len(outbox.letters()) == 1
